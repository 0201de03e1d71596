"""The HTTP client. tests/cli/test_serve.py runs it against a real service."""

import socket
import subprocess
import sys

import pytest

from streamclf.errors import UserError
from streamclf.web.client import Client


def test_the_client_names_an_address_where_nothing_listens():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="start `streamclf serve`"):
            Client(f"http://127.0.0.1:{unused.getsockname()[1]}").request("/stats")


def test_the_client_imports_nothing_heavy():
    heavy = {"numba", "numpy", "pydantic", "starlette"}
    code = f"import sys, streamclf.web.client; sys.exit(bool({heavy} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
