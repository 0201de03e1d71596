"""A tiny sentence encoder, whose tokens' vectors are a table in which synonyms are close."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOPICS = {
    "card": ["card", "visa", "plastic", "mastercard"],
    "money": ["money", "cash", "funds", "balance"],
    "login": ["login", "password", "passcode", "credentials"],
}
VOCABULARY = ["[UNK]", "help", "with", "my", *(word for words in TOPICS.values() for word in words)]


def token_vectors(seed=0):
    rng = np.random.default_rng(seed)
    table = 0.2 * rng.normal(size=(len(VOCABULARY), 12))
    table[4:] += rng.normal(size=(len(TOPICS), 12)).repeat(4, axis=0)
    return table.astype(np.float32)


def write_encoder(folder, seed=0, files=None):
    """Write the encoder, with more `files` of JSON, and give the folder as a setting."""
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["text", "token"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, [None, None, 12])],
        [numpy_helper.from_array(token_vectors(seed), "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "onnx" / "model.onnx")
    vocabulary = {word: number for number, word in enumerate(VOCABULARY)}
    tokeniser = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    for name, content in ({"tokenizer.json": tokeniser} | (files or {})).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def tickets(count, first=0, synonym=None):
    """Give labelled events that use the first two words for each topic, or only a `synonym`."""
    events = []
    for number in range(first, first + count):
        topic, words = list(TOPICS.items())[number % 3]
        text = f"help with my {words[number % 2 if synonym is None else synonym]}"
        events.append({"id": f"t{number}", "text": text, "label": topic})
    return events
