from types import SimpleNamespace

import pytest

from streamclf.files.lines import UNDECODABLE, UNICODE, as_utf8

PIECES = [b"a\n", "é".encode(), "語".encode(), "😀".encode(), "\ufeff".encode(), b"\xe8", b"\xfe"]


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8"])
def test_utf8_is_the_same_however_its_blocks_are_cut(rng, encoding):
    context = SimpleNamespace(settings=SimpleNamespace(encoding=encoding))
    for _ in range(300):
        data = b"".join(PIECES[at] for at in rng.integers(len(PIECES), size=6))
        size = rng.integers(1, 6)
        blocks = (data[at : at + size] for at in range(0, len(data), size))
        text = data.decode(errors="replace").replace("\ufeff", "")
        expected = text.encode().replace("\ufffd".encode(), UNDECODABLE)
        assert b"".join(as_utf8(blocks, UNICODE, context)) == expected
