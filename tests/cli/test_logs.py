"""The formats of a service's log."""

import logging

import pytest

from streamclf.cli import logs


@pytest.mark.parametrize("formatter", [logs.JsonFormatter(), logs.TextFormatter()])
def test_a_log_line_is_one_line_without_an_exceptions_message(formatter):
    error = KeyError("secret")
    fields = {"msg": "a\nb\x1b[2J", "exc_info": (KeyError, error, None), "levelname": "ERROR"}
    line = formatter.format(logging.makeLogRecord(fields))
    assert line.isprintable()
    assert "KeyError" in line
    assert "secret" not in line
