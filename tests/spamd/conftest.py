from contextlib import AsyncExitStack

import pytest

from streamclf.spamd.listener import SpamdListener
from tests.web.helpers import running


@pytest.fixture
async def spamd(standalone):
    """Start a mail service with some more settings, and give its port."""
    async with AsyncExitStack() as stack:

        async def start(settings=None):
            defaults = {"spamd.port": 0, "fields.mail": "mail", "verdicts.min_examples": 3}
            service = standalone(defaults | (settings or {}))
            start.http = await stack.enter_async_context(running(service))
            servers = await stack.enter_async_context(SpamdListener(service).listening())
            return servers[0].sockets[0].getsockname()[1]

        yield start
