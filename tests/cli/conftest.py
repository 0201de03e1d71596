"""The fixtures of the commands that read files."""

import pytest

from streamclf.cli.main import main
from tests.cli.support import HEADER, rows


@pytest.fixture
def table(saved, tmp_path, monkeypatch):
    """Work in a temporary folder that holds a.csv."""
    monkeypatch.chdir(tmp_path)
    return saved(HEADER + "".join(rows(300)))


@pytest.fixture
def run(table, capfd):
    """Run a command with naive Bayes, and return its standard output and standard error."""

    def command(line, status=0):
        model = [] if "--model" in line else ["--model", "nb"]
        code = main([*line.split(), *model])
        captured = capfd.readouterr()
        assert code == status, captured.err
        return captured

    return command
