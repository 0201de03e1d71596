"""Which port the server binds."""

import socket

import pytest

from streamclf.config.http import HttpConfig
from streamclf.errors import UserError
from streamclf.web.server import listen
from tests.support import configured


def test_only_a_kafka_worker_leaves_a_busy_default_port():
    def config(port, given, **kafka):
        http = HttpConfig.model_construct({"port"} if given else set(), port=port)
        return configured({"kafka": kafka}).model_copy(update={"http": http})

    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with listen(config(port, False, bootstrap_servers="localhost")) as listener:
            assert listener.getsockname()[1] != port
        for stubborn in (config(port, False), config(port, True, bootstrap_servers="localhost")):
            with pytest.raises(UserError, match=r"in use; change http\.port"):
                listen(stubborn)
