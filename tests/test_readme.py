"""The README's commands and the manual's Python, run as they are printed."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support import need

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


# `.ci/run` runs the two blocks that install.
REPLAY, SERVE, KAFKA = (block for block in blocks("README.md", "sh") if "pip install" not in block)
DATA = REPLAY.splitlines()[0]


@pytest.fixture
def shell(tmp_path):
    """Starts a script in an empty folder, and stops all that it started."""
    started = []
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    (tmp_path / "bin").mkdir()
    for name, arguments in {"python": "", "streamclf": "-m streamclf"}.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"')
        (tmp_path / "bin" / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def start(script):
        with (tmp_path / "output").open("w") as output:
            options = {"cwd": tmp_path, "env": environment, "start_new_session": True}
            started.append(subprocess.Popen(["bash", "-ec", script], stdout=output, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_replay(shell, tmp_path):
    assert shell(REPLAY).wait(300) == 0
    assert (tmp_path / "predictions.jsonl").read_text().count('"type":"prediction"') == 2310
    assert "brickface" in (tmp_path / "report.html").read_text()


def test_the_service_with_no_broker(shell, tmp_path):
    need("curl", "apt-get install curl")
    assert shell(f"{DATA}\n{SERVE}").wait(300) == 0
    assert '"prediction":"grass"' in (tmp_path / "output").read_text()


def test_the_service_on_kafka(shell):
    need("java", "apt-get install default-jre-headless")
    need("mvn", "apt-get install maven")
    service, stats, deadline = shell(f"{DATA}\n{KAFKA}"), {}, time.monotonic() + 300
    while stats.get("events") != 2310 and service.poll() is None and time.monotonic() < deadline:
        time.sleep(0.5)
        with suppress(httpx.TransportError):
            stats = httpx.get("http://127.0.0.1:8000/stats", trust_env=False).json()
    assert stats["events"] == 2310
    assert stats["accuracy"] > 0.9


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "python"):
        exec(block, {})
    assert capsys.readouterr().out


def test_the_fraud_guide(shell, tmp_path, monkeypatch, capsys):
    replay, _ = blocks("docs/fraud.md", "sh")
    assert shell(replay.replace("py payments", "py payments --scale 0.2")).wait(300) == 0
    assert "customer: amount over usual" in (tmp_path / "output").read_text()
    monkeypatch.chdir(tmp_path)
    exec(*blocks("docs/fraud.md", "python"), {})
    assert int(re.search(r"0.05: .* finds (\d+)%", capsys.readouterr().out)[1]) > 40


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
