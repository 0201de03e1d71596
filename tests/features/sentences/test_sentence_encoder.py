import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamclf import Blend
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.features.sentences.embedder import open_sentence_encoder
from tests.features.sentences.support import VOCABULARY, tickets, token_vectors, write_encoder
from tests.support import batch_of, configured, feed, predictions

MINILM = "Xenova/all-MiniLM-L6-v2"


def with_encoder(encoder, **more):
    return configured({"text.encoder": encoder} | more)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode_max_tokens": True, "include_prompt": True}, lambda s: s.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda states: [1, 2, 3] @ states),
    ],
)
def test_the_models_own_pooling_and_length_limit_hold(tmp_path, pooling, pool):
    files = {
        "sentence_bert_config.json": {"max_seq_length": 3},
        "tokenizer_config.json": {"model_max_length": 1e30},
    } | ({"1_Pooling/config.json": pooling} if pooling else {})
    encoder = open_sentence_encoder(write_encoder(tmp_path, files=files))
    expected = pool(token_vectors()[[VOCABULARY.index(word) for word in ("my", "card", "cash")]])
    vectors = encoder.encode(["visa", "my card cash login", ""])
    assert_allclose(vectors[1], expected / np.linalg.norm(expected), atol=1e-6)
    assert not vectors[2].any()


def test_a_real_encoder_gives_meaning_and_the_same_bits_in_any_batch():
    texts = ["my card was stolen", "what is the exchange rate", "send money to my aunt", "a " * 900]
    encoder = open_sentence_encoder(MINILM)
    assert_array_equal(encoder.encode(texts * 2)[:4], [encoder.encode([t])[0] for t in texts])
    model = Blend(encoder=MINILM)
    for text, intent in zip(texts, ["theft", "rates", "transfer"], strict=False):
        model.learn_one({"text": text}, intent)
    asked = "a thief has the wallet", "euros per dollar today?", "wire funds for grandmother"
    assert [model.predict_one({"text": text}) for text in asked] == ["theft", "rates", "transfer"]


def test_words_that_were_never_learned_count_by_their_meaning(tmp_path):
    right, asked = [], tickets(6, synonym=2) + tickets(6, synonym=3)
    for config in configured(), with_encoder(write_encoder(tmp_path)):
        feed(engine := Engine(config), tickets(30))
        answers = predictions(engine.predict(batch_of(asked), explain=True))
        right.append(
            sum(a["prediction"] == e["label"] for a, e in zip(answers, asked, strict=True))
        )
    assert right[0] < right[1] == len(asked)
    assert answers[0]["explain"]["for"] == answers[0]["explain"]["neighbors"][0]["label"] == "card"
    assert {"text_vector_linear", "vector_linear"} & engine.metrics()["members"].keys()


def test_the_encoder_reads_a_records_texts_and_nothing_else(tmp_path, monkeypatch):
    folder, read = write_encoder(tmp_path), []
    encoder = open_sentence_encoder(folder)
    encode = encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda texts: read.extend(texts) or encode(texts))
    engine = Engine(with_encoder(folder, **{"fields.ignore": "note", "fields.mail": "mail"}))
    record = {"id": "a b c d", "label": "e f g h", "note": "i j k l", "size": 3}
    texts = [{"body": "help with my card now", "via": "web", "about": "my lost visa"}]
    texts += [{"body": "cash"}, {"mail": "From: a@b.example\nSubject: my login\n\nhelp"}, {}]
    feed(engine, [*(record | text for text in texts), b"{"])
    assert read == ["my lost visa\nhelp with my card now", "my login\n\n\nhelp", "cash"]


def test_an_encoder_may_move_but_not_change(tmp_path):
    engine, asked = Engine(with_encoder(write_encoder(tmp_path / "a"))), batch_of(tickets(3))
    feed(engine, tickets(9))

    def reopened(encoder):
        return predictions(Engine.restore(engine.snapshot(), with_encoder(encoder)).predict(asked))

    assert reopened(write_encoder(tmp_path / "moved")) == predictions(engine.predict(asked))
    pooling = {"1_Pooling/config.json": {"pooling_mode_cls_token": True}}
    others = write_encoder(tmp_path / "a", seed=1), write_encoder(tmp_path / "b", files=pooling)
    for other in (*others, None):
        with pytest.raises(UserError, match="fingerprint"):
            reopened(other)


def test_each_failure_to_open_an_encoder_says_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="no model in the ONNX format"):
        open_sentence_encoder(str(tmp_path))
    write_encoder(tmp_path)
    (tmp_path / "onnx" / "model.onnx").write_bytes(b"damaged")
    with pytest.raises(UserError, match="cannot be run"):
        open_sentence_encoder(str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"no network, set text\.encoder to a folder"):
        open_sentence_encoder("example/encoder")
    with pytest.raises(UserError, match="no effect on model nb"):
        with_encoder("any", model="nb")
    monkeypatch.delitem(sys.modules, "streamclf.features.sentences.sentence_encoder")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match=r"streamclf\[embeddings\]"):
        open_sentence_encoder(str(tmp_path))


def test_a_download_shows_its_progress(tmp_path, monkeypatch, capsys):
    def download(name, local_files_only=False, tqdm_class=None, **_):
        if local_files_only:
            return tmp_path / "nothing"
        with tqdm_class(total=100, desc="Downloading") as bar:
            bar.update(100)
        return write_encoder(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    open_sentence_encoder("example/encoder")
    assert "100%" in capsys.readouterr().err


def test_by_default_nothing_of_an_encoder_is_imported():
    script = (
        "import streamclf.engine, sys; print({'onnxruntime', 'huggingface_hub'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ) == b"set()\n"
