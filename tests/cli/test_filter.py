"""`streamclf filter`, on a model file and on a service."""

import io
import json
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamclf.cli import filter as command
from streamclf.cli.main import main
from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.persist.snapshot import Snapshot
from streamclf.web.client import Client
from tests.models.text.support import corpus, letter
from tests.support import need

STREAMCLF = [sys.executable, "-m", "streamclf"]
HAM, SPAM = (letter(" ".join(f"c{c}w{n}" for n in range(1, 15))) for c in (0, 1))
DOUBTFUL = letter("never seen before")
GUIDE = Path(__file__).parents[2] / "docs" / "mail.md"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("mail")
    for number, (text, label) in enumerate(
        zip(*corpus(np.random.default_rng(1), 400), strict=True)
    ):
        folder = root / ("Inbox", "Junk")[label]
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.eml").write_bytes(letter(text))
    arguments = [f"ham={root}/Inbox", f"spam={root}/Junk", "--json", "--save", f"{root}/model"]
    assert main(["train", *arguments]) == 0
    return root


@pytest.fixture
def model(folders, tmp_path):
    (tmp_path / "model").write_bytes((folders / "model").read_bytes())
    return tmp_path / "model"


@pytest.fixture
def call(monkeypatch, capfdbinary):
    """Run the command in this process, and return its status, output and errors."""

    def call(message, *arguments):
        capfdbinary.readouterr()
        command._read_stdin.cache_clear()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(message)))
        status = main(["filter", *map(str, arguments)])
        sys.stdout.flush()
        return status, *capfdbinary.readouterr()

    return call


def learned(path):
    classes = Engine.restore(Snapshot.load(path), Config(), adopt=True).metrics()["classes"]
    return {name: row["learned"] for name, row in classes.items() if row["learned"]}


def test_the_status_is_the_verdict_and_nothing_is_learned(call, model):
    before = model.read_bytes()
    assert [call(mail, model)[0] for mail in (SPAM, HAM, DOUBTFUL, b"")] == [0, 1, 2, 2]
    assert model.read_bytes() == before


def test_cut_offs_are_settings(call, model):
    assert call(letter("w1 w2 w3"), model)[0] == 2
    assert call(letter("w1 w2 w3"), model, "--set", "verdicts.below=0.98")[0] == 1
    assert call(HAM, model, "--set", "verdicts.positive=ham")[0] == 0
    assert call(HAM, model, "--set", "verdicts.positive=fraud")[0] == 3


def test_it_is_unsure_until_both_classes_have_been_seen_enough(call, tmp_path):
    for mail, label in (SPAM, "spam"), (HAM, "ham"):
        assert call(mail, tmp_path / "new", "--learn", label)[0] == 0
        assert call(mail, tmp_path / "new")[0] == 2


def test_passing_through_replaces_a_forged_header(call, model):
    status, output, _ = call(b"X-Streamclf: ham\n" + SPAM + b"\xff", model, "-p")
    header, rest = output.split(b"\n", 1)
    assert (status, rest) == (0, SPAM + b"\xff")
    assert header.startswith(b"X-Streamclf: spam, probability=")
    assert call(HAM, model, "--pass-through")[0] == 0


@pytest.mark.parametrize(
    "arguments",
    [["missing"], [__file__], ["m", "--set", "no=1"], ["m", "--unknown"], [], ["m", "-c", "none"]],
)
def test_mail_passes_through_any_error(call, arguments):
    status, output, errors = call(SPAM + b"\xff", "-p", *arguments)
    assert (status, output, errors.count(b"\n")) == (3, SPAM + b"\xff", 1)
    assert call(SPAM, *arguments)[:2] == (3, b"")


def test_twice_counts_once_and_the_other_label_corrects(call, model):
    before, delivered = learned(model), b"From a Mon\nStatus: RO\n" + call(DOUBTFUL, model, "-p")[1]
    for mail in DOUBTFUL, delivered:
        call(mail, model, "--learn", "ham")
    assert learned(model) == before | {"ham": before["ham"] + 1}
    call(delivered, model, "--learn", "spam")
    assert learned(model) == before | {"spam": before["spam"] + 1}
    assert json.loads(call(DOUBTFUL, model, "--explain")[1])["prediction"] == "spam"


def test_a_mail_that_was_in_the_wrong_folder_can_be_corrected(call, model, folders):
    before = learned(model)
    call(next((folders / "Junk").iterdir()).read_bytes(), model, "--learn", "ham")
    assert learned(model) == {"ham": before["ham"] + 1, "spam": before["spam"] - 1}


def test_a_mistyped_label_or_no_mail_is_refused(call, model):
    assert b"--learn ham or spam" in call(HAM, model, "--learn", "hma")[2]
    assert call(b"", model, "--learn", "ham")[0] == 3


def test_a_model_of_plain_text_filters_mail_too(call, tmp_path, rng):
    rows = [f"{text},{('ham', 'spam')[c]}\n" for text, c in zip(*corpus(rng, 400), strict=True)]
    (tmp_path / "texts.csv").write_text("text,label\n" + "".join(rows))
    main(["train", f"{tmp_path}/texts.csv", "--json", "--save", f"{tmp_path}/model"])
    assert [call(mail, tmp_path / "model")[0] for mail in (SPAM, HAM)] == [0, 1]


def test_concurrent_deliveries_lose_no_learning(folders, tmp_path):
    learners = []
    for path in sorted((folders / "Junk").iterdir())[:4]:
        with path.open() as mail:
            arguments = ["filter", tmp_path / "new", "--learn", "spam"]
            learners.append(subprocess.Popen([*STREAMCLF, *arguments], stdin=mail))
    assert [learner.wait() for learner in learners] == [0] * 4
    assert learned(tmp_path / "new") == {"spam": 4}


def test_the_guides_recipe_under_procmail(model, tmp_path):
    procmail = need("procmail", "apt install procmail")
    recipe = re.search(r"```procmail\n(.*?)```", GUIDE.read_text(), re.S)[1]
    settings = f"HOME={tmp_path}\nMAILDIR={tmp_path}\nDEFAULT={tmp_path}/Inbox/\nSHELL=/bin/sh\n"
    (tmp_path / "rc").write_text(settings + recipe)
    model.rename(tmp_path / "spam.model")
    program = tmp_path / ".local/bin/streamclf"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nHOME={Path.home()} exec {shlex.join(STREAMCLF)} "$@"\n')
    program.chmod(0o755)

    def deliver(mail):
        subprocess.run([procmail, "-p", "-m", tmp_path / "rc"], input=mail, check=True)

    for mail in SPAM, b"X-Streamclf: spam\n" + HAM, DOUBTFUL:
        deliver(mail)
    (tmp_path / "spam.model").unlink()
    deliver(b"X-Streamclf: unsure\n" + SPAM)
    for folder, count in (".Junk", 1), (".Unsure", 1), ("Inbox", 2):
        assert len(list((tmp_path / folder / "new").iterdir())) == count
    assert SPAM in next((tmp_path / ".Junk/new").iterdir()).read_bytes()


@pytest.fixture
def service(model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = [f"http.port={port}", "http.token=sesame", f"state.dir={tmp_path}/state"]
    arguments = [f"--set={setting}" for setting in [*settings, "fields.mail=mail"]]
    with subprocess.Popen([*STREAMCLF, "serve", "--load", model, *arguments]) as server:
        try:
            with Client(f"http://127.0.0.1:{port}", "sesame", start_up=120) as client:
                client.request("/readyz")
                yield client
        finally:
            server.terminate()


def test_a_service_classifies_and_learns_without_numba(call, service):
    arguments, odd = [service.url, "--set", "http.token=sesame"], DOUBTFUL + b"\xe9\n"
    before = service.request("/stats")
    assert [call(mail, *arguments)[0] for mail in (SPAM, HAM, odd)] == [0, 1, 2]
    assert call(SPAM, service.url, "-p")[:2] == (3, SPAM)
    for label in "ham", "ham", "spam":
        assert call(odd, *arguments, "--learn", label)[0] == 0
    after = service.request("/stats")
    assert (after["learned"] - before["learned"], after["corrections"]) == (1, 1)
    traced = [sys.executable, "-X", "importtime", "-m", "streamclf", "filter", *arguments]
    done = subprocess.run(traced, input=SPAM, capture_output=True, check=True)
    assert not re.search(rb"\| +(numba|numpy)\n", done.stderr)


def test_a_label_is_matched_as_the_engine_matches_it(call, model):
    before = learned(model)
    assert call(DOUBTFUL, model, "--learn", " \N{FULLWIDTH LATIN CAPITAL LETTER S}PAM")[0] == 0
    assert learned(model) == before | {"spam": before["spam"] + 1}
