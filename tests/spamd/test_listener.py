"""Who may connect, and the limits on size, time and connections."""

import asyncio
import stat
import zlib

import pytest

from streamclf.errors import UserError
from tests.spamd.support import exchange, mail, spamc
from tests.support import configured

CHECK = b"CHECK SPAMC/1.5\r\n"
BOMB = zlib.compress(bytes(3 << 20))


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (b"POST / HTTP/1.1\r\n\r\n", 76),
        (b"DANCE SPAMC/1.5\r\n\r\n", 76),
        (CHECK + b"Content-length: -1\r\n\r\n", 76),
        (CHECK + b"Content-length: 9\r\n\r\nshort", 76),
        (CHECK + b"A: b\r\n" * 100, 76),
        (CHECK + b"A: " + b"b" * 100_000, 76),
        (CHECK + b"Compress: zlib\r\n\r\n" + zlib.compress(mail("ham"))[:-9], 76),
        (b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: eggs\r\n\r\nhi", 76),
        (CHECK + b"Content-length: 99999999999\r\n\r\n", 65),
        (CHECK + b"\r\n" + bytes(2 << 20), 65),
        (CHECK + b"Compress: zlib\r\n\r\n" + BOMB, 65),
        (CHECK + b"\r\n" + mail("ham"), 0),
        (CHECK + b"Content-length: 0\r\n\r\n", 0),
    ],
    ids=lambda value: str(value)[:50],
)
async def test_each_request_gets_its_code(spamd, request_, code):
    response = await exchange(await spamd({"spamd.max_mb": 1}), request_)
    assert int(response.split()[1]) == code


async def test_a_slow_client_is_cut_off_and_crowds_are_told_to_try_again(spamd):
    port = await spamd({"spamd.timeout": "300ms", "spamd.max_connections": 1})
    slow, crowded = await asyncio.gather(*[exchange(port, sent, False) for sent in (CHECK, b"")])
    assert b"spamd.timeout" in slow
    assert b"spamd.max_connections" in crowded


async def test_the_unix_socket_is_closed_to_others(spamd, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "spamd"
    await spamd({"spamd.socket": path})
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert (await spamc(path, b"", "-K")).returncode == 0


def test_other_machines_must_be_listed():
    with pytest.raises(UserError, match=r"spamd\.allow"):
        configured({"spamd.host": "0.0.0.0"})
    settings = configured({"spamd.host": "0.0.0.0", "spamd.allow": "192.0.2.7/24"}).spamd
    clients = ["127.0.0.1", "192.0.2.200", "192.0.3.1", "2001:db8::1"]
    assert [settings.admits(client) for client in clients] == [True, True, False, False]


def test_the_command_listens_with_no_other_setting(serve):
    service = serve("--model", "nb", "--set", "spamd.port=0").wait_until_ready()
    port = int(service.log.split('"127.0.0.1", ')[1].split("]")[0])
    assert asyncio.run(spamc(port, mail("spam"), "-L", "spam")).returncode == 0
    assert service.stats()["learned"] == 1
