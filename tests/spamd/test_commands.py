"""The protocol, as Debian's spamc speaks it. `scripts/mail_recipes.py` runs Exim and Dovecot."""

import re
import zlib

import pytest

from streamclf.config.verdicts import VerdictsConfig
from streamclf.spamd.markup import GTUBE, Markup
from tests.spamd.support import exchange, mail, spamc, teach

FORGED = "X-Spam-Flag: NO\nX-Spam-Status: No,\n\tscore=-100\n"


@pytest.fixture
async def port(spamd):
    port = await spamd()
    await teach(port)
    return port


async def test_an_empty_model_answers_and_flags_nothing_but_the_test_mail(spamd):
    port = await spamd()
    assert (await spamc(port, b"", "-K")).returncode == 0
    assert (await spamc(port, mail("spam"), "-y")).stdout == b"STREAMCLF_UNSURE"
    assert (await spamc(port, mail("ham") + GTUBE, "-c")).stdout == b"1000.0/5.0\n"


async def test_check_symbols_and_report(port):
    spam, ham = [await spamc(port, mail(kind), "-c") for kind in ("spam", "ham")]
    assert (spam.returncode, ham.returncode) == (1, 0)
    assert float(spam.stdout.split(b"/")[0]) >= 5 > 0 >= float(ham.stdout.split(b"/")[0])
    assert (await spamc(port, mail("spam"), "-y")).stdout == b"STREAMCLF_SPAM"
    assert b"STREAMCLF_HAM" in (await spamc(port, mail("ham"), "-R")).stdout
    assert (await spamc(port, mail("ham"), "-r")).stdout == b""


@pytest.mark.parametrize("options", [[], ["--headers"]])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
async def test_processing_replaces_forged_verdicts_and_keeps_every_other_byte(port, options, end):
    body = b"caf\xe9\n\nX-Spam-Flag: in the body\n"
    sent = (mail("spam", more=FORGED) + body).replace(b"\n", end)
    lines = (await spamc(port, sent, *options)).stdout.split(end, 4)
    assert lines[1] == b"X-Spam-Flag: YES"
    assert re.match(rb"X-Spam-Status: Yes, score=[\d.]+ required=5.0 tests=\w+$", lines[3])
    assert lines[4] == (mail("spam") + body).replace(b"\n", end)


async def test_a_delivered_mail_is_learned_once_and_can_be_corrected(port, spamd):
    delivered = (await spamc(port, mail("spam", 1))).stdout
    assert b"already" in (await spamc(port, delivered, "-L", "spam")).stdout
    assert b"successfully" in (await spamc(port, delivered, "-L", "ham")).stdout
    classes = (await spamd.http.get("/stats")).json()["classes"]
    assert (classes["spam"]["learned"], classes["ham"]["learned"]) == (3, 5)


async def test_a_mail_can_be_forgotten_and_a_users_labels_undone(spamd):
    port = await spamd({"fields.labeller": "by"})
    await teach(port, "-u", "ann")
    answers = [(await spamc(port, mail("spam", n), "-L", "forget")).stdout for n in (1, 1, 99)]
    assert [b"successfully" in answer for answer in answers] == [True, False, False]
    assert (await spamd.http.get("/stats")).json()["classes"]["spam"]["learned"] == 3
    undone = await spamd.http.post("/undo", json={"by": "ann", "dry_run": True})
    assert undone.json()["labels"] == 7


async def test_each_user_is_a_tenant(spamd):
    port = await spamd({"fields.tenant": "user", "metrics.by": "user"})
    for user in "ann", "bob":  # The same mails are new to each.
        await teach(port, "-u", user)
    assert (await spamc(port, mail("spam"), "-y", "-u", "new")).stdout == b"STREAMCLF_SPAM"
    assert (
        b"successfully" in (await spamc(port, mail("spam", 1), "-L", "forget", "-u", "bob")).stdout
    )
    by_user = (await spamd.http.get("/stats")).json()["by"]
    assert {user: scores["scored"] for user, scores in by_user.items()} == {"ann": 8, "bob": 7}


async def test_a_compressed_mail_gets_the_same_answer(port):
    """Debian builds spamc without zlib."""
    plain = await exchange(port, b"PROCESS SPAMC/1.5\r\n\r\n" + mail("spam"))
    packed = zlib.compress(mail("spam"))
    head = b"PROCESS SPAMC/1.5\r\nCompress: zlib\r\nContent-length: %d\r\n\r\n" % len(packed)
    assert await exchange(port, head + packed) == plain


async def test_exims_version_gets_the_score_first(port):
    response = await exchange(port, b"REPORT SPAMC/1.2\r\nUser: nobody\r\n\r\n" + mail("spam"))
    assert re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; [\d.]+ / 5.0\r\n\r\nContent", response)


def test_the_score_rises_with_the_odds_and_agrees_with_the_verdict():
    def score(spam, verdict):
        record = {"prediction": "x", "proba": {"spam": spam, "ham": 1 - spam}, "verdict": verdict}
        return Markup.of(record, VerdictsConfig()).score

    cases = [(0, "ham"), (0.2, "ham"), (0.5, "unsure"), (0.99, "spam"), (0.9999, "spam")]
    assert [score(*case) for case in cases] == [-10, 0, 1.2, 5, 8.9]
    assert (score(1, "spam"), score(1, "unsure")) == (24.3, 4.9)
