import re
import unicodedata

import numpy as np
import pytest

from streamclf import limits
from streamclf.features.text.scanner import IS_WORD, PLAIN, RICH, UNMASKED
from streamclf.features.text.tokeniser import tokenise
from tests.features.text.support import spans_of, tokens_of, words_of


def test_plain_words_match_a_regular_expression(rng):
    alphabet = list("abcXYZ019_ éÉßжЖωΩﬁ²,.!$\n\0")
    for _ in range(300):
        text = "".join(alphabet[at] for at in rng.integers(len(alphabet), size=30))
        expected = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
        assert words_of(text, style=PLAIN) == expected


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("FREE Straße", "free strasse"),
        ("\uff26\uff32\uff25\uff25 \U0001d41f\U0001d42b\U0001d41e\U0001d41e", "free free"),
        ("f\u200br\u00ade\u2060e\ufe0f\u00a0gift", "free gift"),
        ("cafe\u0301", "café"),
        ("\u0660\u0669\u0660", "090"),
        ("ｶﾞｽ", "ガス"),
    ],
)
def test_spellings_of_one_text_have_the_same_tokens(text, plain):
    assert tokens_of(text) == tokens_of(plain)


def test_combining_marks_stay_in_their_word():
    assert words_of("हिन्दी भाषा") == ["हिन्दी", "भाषा"]
    assert tokens_of("résumé") != tokens_of("resume")


def test_scripts_without_spaces_give_glyphs_and_bigrams():
    assert words_of("免费ok", style=PLAIN) == ["免", "免费", "费", "ok"]
    assert words_of("ฟรี", style=PLAIN) == ["ฟ", "ฟรี", "รี"]
    assert words_of("무료", style=PLAIN) == ["무", "무료", "료"]


def test_links_phone_numbers_and_prices_are_evidence():
    words = words_of("Win £500! Call 09061701461 or see http://prize.example/go")
    assert {"£", "<3-digit price in £>", "!", "prize.example"} <= set(words)
    assert {"<11-digit number>", "<11-digit number starting 09>"} <= set(words)


def test_a_word_differs_from_field_to_field():
    text, spans = spans_of(["free", "free"])
    spans["key"] = 1, 2
    assert len(set(tokenise(text, spans, 2, UNMASKED)[1])) == 2


def test_rows_may_have_no_text_or_several():
    text, spans = spans_of(["a b", "c", "d"])
    spans["row"] = 1, 1, 3
    assert tokenise(text, spans, 5, PLAIN)[0].tolist() == [0, 0, 3, 3, 4, 4]
    assert tokenise(*spans_of([]), 2, UNMASKED)[0].tolist() == [0, 0, 0]


def test_any_bytes_give_the_same_tokens_alone_and_in_a_batch(rng):
    texts = [rng.bytes(size) for size in rng.integers(0, 40, 60)]
    texts += [b"\xe4\xb8", b"\xad", b"\xf4\x90\x80\x80", "¼½¾".encode() * 9, b"$1.1" * 9]
    starts, tokens = tokenise(*spans_of(texts), len(texts), UNMASKED)
    assert [row.tolist() for row in np.split(tokens, starts[1:-1])] == list(map(tokens_of, texts))


def test_a_long_text_stops_at_the_limit_and_spares_the_next():
    starts, _ = tokenise(*spans_of(["$1.2 " * limits.TOKENS, "a b"]), 2, UNMASKED)
    assert np.diff(starts).tolist() == [limits.TOKENS, 2]


def test_tokens_never_change():
    """Saved models depend on them."""
    saved = [474239796, 3827480564, 2527493336, 1217735740, 3945701024]
    for style in RICH, UNMASKED:  # The text model has never read the bit that marks words.
        assert [t | IS_WORD for t in tokens_of("free £5", style)] == [t | IS_WORD for t in saved]


def test_characters_that_load_within_a_batch_leave_its_tokens_as_they_would_be():
    spans = spans_of(["plain", "a \U00010900", "more", "\U00011013 b \U0001e900", "end"])
    first, again = (tokenise(*spans, 5, UNMASKED, np.ones(5, np.uint8)) for _ in range(2))
    assert all(map(np.array_equal, first, again))
