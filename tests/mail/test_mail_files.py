import bz2
import gzip

import pytest

from streamclf.errors import UserError
from streamclf.mail import mail_files
from streamclf.mail.mailboxes import is_mail, read_mail
from tests.mail.support import message_with

MESSAGES = [message_with(f"offer {n}\n\nFrom now on\nNote: this is prose") for n in range(3)]


def mbox(messages, line=b"From a@example.org Mon Jan  1 00:00:00 2024\n"):
    return b"".join(line + message + b"\n" for message in messages)


def emlx(message):
    return b"%-10d\n%b<?xml version='1.0'?><plist/>\n" % (len(message), message)


def mail_in(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [event["mail"] for event in read_mail([("spam", folder)], "name")]


@pytest.mark.parametrize(
    "files",
    [
        {"Junk.mbox/mbox": mbox(MESSAGES), "Junk.mbox/table_of_contents": b"\0\r\xbb\xa0"},
        {"Junk": mbox(MESSAGES, b"From \r\n"), "Junk.msf": b"// <!-- <mdb:mork:z", "Trash": b"",
         "msgFilterRules.dat": b'version="9"\n', "Junk.mozmsgs/a.wdseml": MESSAGES[0]},
        {"a.mbox.gz": gzip.compress(mbox(MESSAGES[:2])), "b.txt": bz2.compress(MESSAGES[2])},
        {"Data/Attachments/1/a.txt": b"Note: attached", "Info.plist": b"<?xml"}
        | {f"Data/Messages/{n}.emlx": emlx(message) for n, message in enumerate(MESSAGES)},
        {str(n): b"From a  Mon Jan  1 00:00:00 2024\n" + m for n, m in enumerate(MESSAGES)},
    ],
    ids=["apple export", "thunderbird", "compressed", "apple store", "one a file"],
)  # fmt: skip
def test_content_decides_what_a_file_in_a_folder_holds(tmp_path, files):
    assert mail_in(tmp_path, files) == MESSAGES


def test_a_folder_of_plain_texts_is_read(tmp_path):
    assert mail_in(tmp_path, {"a.txt": b"a prize", "b.png": b"\x89PNG\0"}) == [b"a prize"]


def test_a_sender_cannot_forge_more_messages_in_a_maildir(tmp_path):
    assert len(mail_in(tmp_path, {"cur/1": mbox(MESSAGES)})) == 1


def test_what_thunderbird_has_deleted_or_moved_is_left_out(tmp_path):
    flags = [b"0009\n", b"0001\nX-Mozilla-Status2: 00200000\n", b"0001\nX-Mozilla-Status: 0008\n"]
    stored = [b"X-Mozilla-Status: " + flag + MESSAGES[0] for flag in flags]
    assert mail_in(tmp_path, {"Inbox": mbox(stored)}) == stored[2:]


def test_a_separator_is_found_wherever_a_block_ends(tmp_path, monkeypatch):
    for size in range(1, 200, 3):
        monkeypatch.setattr(mail_files, "_BLOCK_BYTES", size)
        assert mail_in(tmp_path, {"Inbox": mbox(MESSAGES)}) == MESSAGES


def test_a_compressed_mbox_is_mail_and_a_damaged_one_is_named(saved):
    whole = gzip.compress(mbox(MESSAGES))
    assert is_mail(saved(whole, "Junk.mbox.gz"))
    with pytest.raises(UserError, match=r"cut\.gz cannot be read"):
        next(read_mail([("spam", saved(whole[:-20], "cut.gz"))], "name"))
