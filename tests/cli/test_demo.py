"""`streamclf demo`."""

import json


def test_the_demo_beats_its_baselines_and_naive_bayes(run):
    auto, bayes = (json.loads(run(f"demo --json --model {m}").out) for m in ("auto", "nb"))
    assert auto["accuracy"] > bayes["accuracy"] > max(auto["baselines"].values())
