import numpy as np
import pytest

from streamclf.features.text.scanner import IS_WORD, RICH, UNMASKED
from streamclf.features.text.spelling import CODES
from streamclf.features.text.tokeniser import tokenise
from tests.features.text.support import spans_of, tokens_of, words_of

# ruff: noqa: RUF001


def hashes(text):
    return {token | IS_WORD for token in tokens_of(text)}


def spelling_of(*texts, mail=False):
    text, spans = spans_of(texts, mail)
    spans["row"], spelled = 0, np.ones(1, np.uint8)
    tokens = tokenise(text, spans, 1, UNMASKED, spelled)[1]
    return tokens[len(tokens) - int(spelled[0]) :].tobytes().rstrip(b"\0")


@pytest.mark.parametrize(
    ("disguised", "plain", "evidence"),
    [
        ("frее саsh", "free cash", "<look-alike letters>"),
        ("URGΕΝΤ: ΜΟΝΕΥ νia", "urgent money via", "<look-alike letters>"),
        ("ᴄʟᴀɪᴍ ɴᴏᴡ", "claim now", "<look-alike letters>"),
        ("прoдaм дeшeвo", "продам дешево", "<look-alike letters>"),
        ("δωρεαv πρoσφoρα", "δωρεαν προσφορα", "<look-alike letters>"),
        ("fréë prìzé nøw w̷i̷n̷", "free prize now win", None),
        ("fr33 c1a1m m0b11e ca11", "free claim mobile call", "<digits for letters>"),
        ("f.r.e.e t-o w*i*n c_a_s_h", "free to win cash", "<spaced letters>"),
        ("f r e e  t o  w i n", "free to win", "<spaced letters>"),
        ("c.a.l.l 0.9.0.6.1", "call 09061", "<spaced letters>"),
        ("f.r.3.é с.а.s.h", "free cash", "<look-alike letters>"),
    ],
)
def test_a_disguised_text_has_the_plain_words_and_names_its_disguise(disguised, plain, evidence):
    assert hashes(plain) <= hashes(disguised)
    assert {*plain.split(), *filter(None, [evidence])} <= set(words_of(disguised))


@pytest.mark.parametrize(
    "text",
    [
        "u r a star, i'm 2.5 m away",
        "он с ним в сорок раз хуже",
        "και το να",
        "हिन्दी भाषा",
        "免费 a",
    ],
)
def test_an_honest_text_is_read_as_it_is(text):
    assert tokens_of(text) == tokens_of(text, RICH)


@pytest.mark.parametrize("text", ["ma má mà mả mã mạ đi", "πότε ποτέ", "мой мои всё все"])
def test_real_accents_still_tell_words_apart(text):
    words = words_of(text)
    assert set(text.split()) <= set(words)
    assert not any(word.startswith("<") for word in words)


def test_only_words_of_letters_are_marked_as_words():
    text = "call 0906 now! fr33 免"
    marked = [w for w, t in zip(words_of(text), tokens_of(text), strict=True) if t & IS_WORD]
    assert marked == ["call", "now", "fr33", "免"]


def test_the_worst_texts_stay_in_their_buffers_and_spare_their_neighbours(rng):
    alphabet = list("ινη11a._ é\u0301ж")
    texts = ["".join(rng.choice(alphabet, size)) for size in rng.integers(0, 30, 300)]
    texts += ["ι", "ι.ι" * 50, "a11." * 50, "a.b", "_ _ _ _"]
    starts, tokens = tokenise(*spans_of(texts), len(texts), UNMASKED)
    assert [row.tolist() for row in np.split(tokens, starts[1:-1])] == list(map(tokens_of, texts))


def test_the_spelling_has_a_code_for_each_letter_of_the_first_words():
    assert spelling_of("Top-up", "in саsh") == b"top\0up\0in\0cash"
    assert spelling_of("a" * 1000, "b") == b"a" * CODES
    assert len(set(spelling_of("жюлиз"))) == 5
    assert spelling_of("Subject: hi\n\nthere", mail=True) == b""
