"""`streamclf train`, and `predict` on what it saves."""

import json

from tests.cli.support import HEADER, parsed, rows


def test_train_learns_every_row_of_a_sorted_file_and_predict_uses_it(run, saved):
    lines = sorted(rows(300), key=lambda line: line[-2])
    saved(f"id,{HEADER}" + "".join(f"same,{line}" for line in [*lines, lines[0]]), "sorted.csv")
    metrics = json.loads(run("train sorted.csv --save m --json").out)
    assert (metrics["learned"], metrics["duplicates"]) == (301, 0)
    assert metrics["baselines"]["no_change"] < 0.6
    saved("X ;Y\n-0,5;0\n3,5;0\n", "new.csv")
    answers = parsed(run("predict m new.csv --explain").out, "prediction")
    assert [answer["prediction"] for answer in answers] == ["a", "b"]
    assert all(answer["explain"] for answer in answers)
    assert json.loads(run("replay a.csv --load m --json").out)["events"] == 300


def test_mail_is_trained_and_predicted(run, saved):
    for label, body in (("spam", "claim your prize"), ("ham", "lunch at noon")):
        saved("".join(f"From a\nSubject: {n}\n\n{body}\n\n" for n in range(5)), f"{label}.mbox")
    run("train spam=spam.mbox ham=ham.mbox --save m")
    saved("Subject: hello\n\nyour prize", "new.eml")
    (answer,) = parsed(run("predict m new.eml").out, "prediction")
    assert (answer["id"], answer["prediction"]) == ("new.eml", "spam")
