import base64
from email.message import EmailMessage

import pytest

from streamclf.features.text.scanner import PLAIN
from streamclf.mail.headers import as_json, as_sent, from_json_string, stamped
from tests.features.text.support import tokens_of, words_of
from tests.mail.support import message_with


def words(message):
    return words_of(message, style=PLAIN, mail=True)


def html(text):
    return b"Content-Type: text/html\n\n" + text.encode()


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "koi8-r", "windows-1251"])
def test_transfer_encodings_charsets_and_encoded_headers(encoding, charset):
    message = EmailMessage()
    message["Subject"] = "Grüße"
    message.set_content("Привет мир", charset=charset, cte=encoding)
    assert {"subject: grüsse", "привет", "мир"} <= set(words(bytes(message)))


def test_header_words_count_by_header():
    found = words(b"From: ann\nTo: bob,\n\tann\n\nann")
    assert found == ["from: ann", "to: bob", "to: ann", "ann"]


def test_attachments_give_their_name_and_type_but_not_their_content():
    message = EmailMessage()
    message.set_content("see attached")
    message.add_attachment(b"secret", "application", "zip", filename="invoice.exe")
    found = words(bytes(message))
    assert {"attachment: zip", "attachment: invoice", "attachment: exe", "attached"} <= set(found)
    assert not {"secret", "c2vjcmv0"} & set(found)


def test_html_gives_visible_text_and_link_targets():
    page = """<style>p {color: red}</style><script>run()</script>
        <P>vi<B>ag</B><!-- x -->ra</P><p>caf&eacute;<br>now<font style="DISPLAY: none">poem</font>
        <a href="http://pills.example/">here</a>"""
    assert words(html(page))[2:] == ["viagra", "café", "now", "here", "http", "pills", "example"]


@pytest.mark.parametrize(
    "header",
    ["X-Spam-Status: Yes,\n\tscore=9", "x-spam-flag: YES", "X-Streamclf: spam", "X-Bogosity: Spam",
     "X-Rspamd-Score: 9", "Status: RO", "X-Status: A", "X-Keywords: Junk", "X-Gmail-Labels: Spam",
     "X-Mozilla-Status: 0001", "X-Folder: Junk"],
)  # fmt: skip
def test_verdicts_and_status_headers_are_not_evidence(header):
    assert as_sent(message_with("text", extra=header + "\n")) == message_with("text")
    marked = header.encode() + b"\n" + message_with("text")
    assert tokens_of(marked, mail=True) == tokens_of(message_with("text"), mail=True)


def test_a_stored_copy_is_the_same_mail():
    sent = message_with("a\nFrom here\nStatus: in the body")
    stored = b"From a@example.org Mon Jan  1\n" + sent.replace(b"\nFrom h", b"\n>From h") + b"\n"
    assert as_sent(stored) == as_sent(sent.replace(b"\n", b"\r\n")) == sent


def nested(depth):
    part = b"Content-Type: multipart/mixed; boundary=%06d\n\n--%06d\n"
    return b"Subject: prize\n" + b"".join(part % (n, n) for n in range(depth))


@pytest.mark.parametrize(
    "message",
    [
        b"just a prize",
        b"Subject: x\nContent-Transfer-Encoding: base64\n\n!! a prize !!",
        b"Content-Type: multipart/mixed; boundary=x\n\na prize and no parts",
        b"Subject: \xff\0\n\n\xfe prize",
        nested(300),
        nested(50_000),
        b"Subject: prize " + b"=?a?q?" * 500_000,
        b"X: y\n" * 100_000 + b"\nprize",
        html("prize" + "<div>" * 100_000),
        html("<p>prize" + "".join(f"<b a={n}>" for n in range(3000)) + "</p>" + "<p>x" * 3000),
        html("<html hidden>prize"),
        html(
            "prize " + "<select><button><selectedcontent></button><option selected><table><td>" * 22
        ),
    ],
    ids=range(12),
)
def test_malformed_and_outsize_mail_is_still_read(message):
    assert {"prize", "subject: prize"} & set(words(message))


def test_damaged_mail_never_raises(rng):
    message = EmailMessage()
    message["Subject"] = "Grüße"
    message.set_content("text é")
    message.add_alternative("<p hidden>a<a href=b>é</a>", subtype="html", cte="base64")
    message.add_attachment(b"abc", "image", "png", filename="é.png")
    for _ in range(500):
        damaged = bytearray(bytes(message))
        for at in rng.integers(len(damaged), size=4):
            damaged[at : at + rng.integers(3)] = rng.bytes(int(rng.integers(1, 3)))
        assert tokens_of(bytes(damaged), mail=True)


@pytest.mark.parametrize("message", [message_with("é"), b"Subject: caf\xe9\n\n\0\xff"])
def test_any_mail_survives_json(message):
    assert from_json_string(as_json(message).encode()) == message
    assert tokens_of(as_json(message), mail=True) == tokens_of(message, mail=True)


def test_a_data_url_is_what_other_clients_would_write():
    assert as_json(b"\xff") == "data:message/rfc822;base64," + base64.b64encode(b"\xff").decode()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b"A: b\n\nX-Streamclf: x\n", b"X-Streamclf: ham\nA: b\n\nX-Streamclf: x\n"),
        (b"x-streamclf : a\n b\nA: b\nX-Streamclf: c\n\n\xff", b"X-Streamclf: ham\nA: b\n\n\xff"),
        (b"A: b\r\nX-Streamclf: a\r\n\r\nc", b"X-Streamclf: ham\r\nA: b\r\n\r\nc"),
        (b"A: b\n\r\nX-Streamclf: a\n\nc", b"X-Streamclf: ham\nA: b\n\r\n\nc"),
        (b"From a Mon\nA: b", b"From a Mon\nX-Streamclf: ham\nA: b"),
        (b"\nX-Streamclf: body", b"X-Streamclf: ham\n\nX-Streamclf: body"),
        (b"", b"X-Streamclf: ham\n"),
    ],
)
def test_stamping_removes_forgeries_and_keeps_every_other_byte(message, expected):
    assert stamped(message, "ham") == expected


def test_a_malformed_header_does_not_hide_an_encoded_body():
    message = b"To: a\n!\x80\nContent-Transfer-Encoding: base64\n\n" + base64.b64encode(b"a prize")
    assert "prize" in words(message)
