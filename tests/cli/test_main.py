"""Whichever command meets a mistake explains it in one line, and harms no file."""

import pytest

from tests.cli.support import HEADER

UNUSABLE = {
    "cut.gz": b"\x1f\x8b\x08",
    "bad.csv": HEADER + "1\n",
    "header.csv": HEADER,
    "unlabelled.csv": "x,label\n1,\n",
    "other.csv": "p,q\n1,2\n",
}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay a.csv --out a.csv", "would overwrite an input"),
        ("replay a.csv --report link", "would overwrite an input"),
        ("train a.csv --save ./a.csv", "would overwrite an input"),
        ("replay a.csv --load m --out m", "would overwrite an input"),
        ("replay a.csv --out o --save o", "both name"),
        ("replay a.csv --save nowhere/m", "no folder nowhere"),
        ("replay a.csv --out .", "is a folder"),
        ("replay missing.csv --save m --out o", "missing.csv"),
        ("replay a.csv --label kind --save m --out o", "'x', 'y', 'colour', 'label'"),
        ("replay a.csv cut.gz --save m --out o", "cut.gz cannot be read"),
        ("replay bad.csv --save m --out o", "every record was rejected"),
        ("replay header.csv --save m --out o", "no records"),
        ("train unlabelled.csv --save m", "no event has a label"),
        ("predict m other.csv", "none of the model's fields"),
    ],
)
def test_a_mistake_is_explained_and_harms_no_file(run, saved, tmp_path, line, message):
    run("replay a.csv --save m --out o")
    (tmp_path / "link").symlink_to("a.csv")
    for name, content in UNUSABLE.items():
        saved(content, name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = run(line, status=1)
    assert message in err.splitlines()[-1]
    assert not out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
