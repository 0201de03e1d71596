import mailbox

import pytest

from streamclf.errors import UserError
from streamclf.mail.headers import as_sent, identity
from streamclf.mail.mailboxes import is_mail, read_mail
from tests.mail.support import message_with


def dated(day):
    return message_with(f"day {day}\nFrom now on", extra=f"Date: {day} Jan 2024 10:00 +0000\n")


def days(events):
    return [int(event["mail"].split(b"day ")[1].split()[0]) for event in events]


@pytest.fixture
def sources(tmp_path):
    box, maildir = mailbox.mbox(tmp_path / "inbox"), mailbox.Maildir(tmp_path / "Maildir")
    for day in (5, 2):
        box.add(dated(day))
    box.close()
    maildir.add(dated(4))
    maildir.add_folder("Junk").add(dated(20))
    (tmp_path / "Maildir/tmp/half-written").write_bytes(dated(21))
    (tmp_path / "Maildir/dovecot-uidlist").write_bytes(b"3 V1")
    (tmp_path / "saved/old").mkdir(parents=True)
    (tmp_path / "saved/a.eml").write_bytes(b"From a Mon\n" + dated(3))
    (tmp_path / "saved/old/b.eml").write_bytes(dated(1))
    (tmp_path / "saved/.DS_Store").write_bytes(b"\0")
    return [("ham", tmp_path / "inbox"), ("ham", tmp_path / "Maildir"), (None, tmp_path / "saved")]


def test_sources_are_merged_by_date(sources):
    events = list(read_mail(sources, "date"))
    assert days(events) == [1, 2, 3, 4, 5]
    assert [event.get("label") for event in events] == [None, "ham", None, "ham", "ham"]
    assert events[1]["id"] == f"{sources[0][1]}:2"


def test_or_by_file_name(sources):
    assert days(read_mail(sources, "name")) == [4, 3, 1, 5, 2]


def test_a_content_id_is_the_same_in_every_kind_of_mailbox(sources):
    ids = [event["id"] for event in read_mail(sources, "date", by_content=True)]
    assert ids == [identity(as_sent(dated(day))) for day in range(1, 6)]


def test_a_bad_date_falls_back_on_the_time_of_arrival(tmp_path):
    received = "Date: 1 Jan 99999999999 10:00\nReceived: by x;\n 1 Jan 2024 09:00 +0000\n"
    (tmp_path / "a").write_bytes(message_with("day 9"))
    (tmp_path / "b").write_bytes(dated(2))
    (tmp_path / "c").write_bytes(message_with("day 1", extra=received))
    assert days(read_mail([("ham", tmp_path)], "date")) == [1, 2, 9]


def test_what_counts_as_mail(sources, tmp_path):
    (tmp_path / "trips.csv").write_text("From city,label\n")
    assert all(is_mail(path) for _, path in sources)
    assert not is_mail(tmp_path / "trips.csv")


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="holds no mail"):
        next(read_mail([("spam", tmp_path)], "date"))


@pytest.mark.parametrize("order", ["date", "name"])
def test_a_folder_of_other_files_is_named_too(tmp_path, order):
    (tmp_path / "photo").write_bytes(b"\0\1")
    with pytest.raises(UserError, match="holds no mail"):
        list(read_mail([("spam", tmp_path)], order))


@pytest.mark.parametrize("size", [1 << 16, (1 << 16) - 1, 200_000])
def test_a_message_is_whole_however_much_was_read_at_first(tmp_path, size):
    (tmp_path / "a").write_bytes(message := dated(1).ljust(size, b"x"))
    assert [event["mail"] for event in read_mail([("ham", tmp_path)], "name")] == [message]
