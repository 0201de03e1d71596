#!/usr/bin/env python3
"""Run the recipes in deploy/mail end to end on loopback: SMTP, Exim, Dovecot, IMAP and back.

It needs root, and Debian's exim4-daemon-heavy, dovecot-imapd, dovecot-sieve and spamc. All that it
writes is in a temporary folder.
"""

import imaplib
import json
import smtplib
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts.broker import free_ports

RECIPES = Path(__file__).resolve().parents[1] / "deploy" / "mail"
WORDS = {"spam": "cheap pills casino winner claim prize", "ham": "agenda minutes budget review"}

EXIM = """
spool_directory = {home}/spool
log_file_path = {home}/spool/%s.log
pid_file_path = {home}/spool/pid
keep_environment =
primary_hostname = localhost
local_interfaces = 127.0.0.1.{smtp}
acl_smtp_rcpt = accept
acl_smtp_data = check_data
.include {home}/exim-main.conf
begin acl
check_data:
.include {home}/exim-acl.conf
accept
begin routers
everything:
  driver = accept
  transport = dovecot
begin transports
dovecot:
  driver = pipe
  command = /usr/bin/env HOME={home}/ann /usr/lib/dovecot/dovecot-lda -c {home}/imap.conf
  user = Debian-exim
  log_output
"""
DOVECOT = """
base_dir = {home}/run
state_dir = {home}/run
log_path = {home}/ann/log
protocols = imap
listen = 127.0.0.1
ssl = no
first_valid_uid = 1
mail_location = maildir:{home}/ann/Maildir
mail_home = {home}/ann
stats_writer_socket_path =
passdb {{
  driver = static
  args = password=secret
}}
userdb {{
  driver = static
  args = uid=Debian-exim gid=Debian-exim
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
}}
protocol lda {{
  mail_plugins = sieve
}}
!include {home}/dovecot.conf
"""


def eventually(what: str, check: Callable[[], object], seconds: int = 30) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if check():
                return print(what)
        time.sleep(0.2)
    raise SystemExit(f"FAILED: {what}")


def install(home: Path, ports: dict[str, int]) -> None:
    """Copy the recipes, with this run's folder and port."""
    home.chmod(0o755)
    for recipe in RECIPES.iterdir():
        text = recipe.read_text().replace("/etc/dovecot/streamclf", str(home))
        (home / recipe.name).write_text(text.replace("7830", str(ports["spamd"])))
    (home / "learn").chmod(0o755)
    (home / "exim.conf").write_text(EXIM.format(home=home, **ports))
    (home / "imap.conf").write_text(DOVECOT.format(home=home, **ports))
    for folder in "ann", "spool":
        (home / folder).mkdir()
        (home / folder).chmod(0o777)
    (home / "ann" / "log").touch()
    (home / "ann" / "log").chmod(0o666)


def exercise(ports: dict[str, int]) -> None:
    def learned() -> dict[str, int]:
        with urllib.request.urlopen(f"http://127.0.0.1:{ports['http']}/stats") as stats:
            return {name: row["learned"] for name, row in json.load(stats)["classes"].items()}

    def send(kind: str, number: int) -> None:
        with smtplib.SMTP("127.0.0.1", ports["smtp"], "localhost") as smtp:
            mail = f"Subject: {WORDS[kind]} {number}\r\nX-Spam-Flag: YES\r\n\r\n{WORDS[kind]}\r\n"
            smtp.sendmail("bob@localhost", "ann@localhost", mail)

    def holds(folder: str) -> int:
        return int(imap.select(folder)[1][0])

    def move(source: str, numbers: str, target: str) -> None:
        imap.select(source)
        imap.xatom("MOVE", numbers, target)

    eventually("the service is ready", lambda: learned() == {}, seconds=120)
    imap = imaplib.IMAP4("127.0.0.1", ports["imap"])
    imap.login("ann", "secret")
    imap.create("Junk")
    imap.create("Trash")
    for number in range(40):
        send("spam" if number % 2 else "ham", number)
    eventually(
        "forged flags are dropped, and all mail is in the inbox", lambda: holds("INBOX") == 40
    )
    move("INBOX", "1:*", "Junk")
    eventually("a move to Junk learns spam", lambda: learned() == {"spam": 40})
    imap.select("Junk")
    move("Junk", imap.search(None, "BODY", "agenda")[1][0].decode().replace(" ", ","), "INBOX")
    eventually("a move back corrects it", lambda: learned() == {"spam": 20, "ham": 20})
    move("Junk", "1:*", "Trash")
    send("spam", 40)
    send("ham", 41)
    eventually("new mail is sorted", lambda: (holds("Junk"), holds("INBOX")) == (1, 21))
    eventually("deleting taught nothing", lambda: learned() == {"spam": 20, "ham": 20})


def main() -> None:
    ports = dict(zip(("http", "spamd", "smtp", "imap"), free_ports(4), strict=True))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        install(home := Path(folder), ports)
        settings = [f"--set={name}.port={ports[name]}" for name in ("http", "spamd")]
        for command in (
            [
                sys.executable,
                "-m",
                "streamclf",
                "serve",
                f"--set=state.dir={home}/state",
                *settings,
            ],
            ["dovecot", "-F", "-c", home / "imap.conf"],
            ["exim4", "-C", home / "exim.conf", "-bdf"],
        ):
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.terminate)
        try:
            exercise(ports)
        except SystemExit:
            for log in home / "ann" / "log", home / "spool" / "main.log":
                print(log.read_text()[-1500:], file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
