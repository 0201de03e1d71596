"""A service logs to standard error: a JSON object a line, or plain text for a terminal.

Log with `logging.getLogger(__name__)`; whatever is passed as `extra` becomes fields of the line.
"""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

from streamclf.config.http import LogConfig
from streamclf.errors import printable

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}
"""Every record has these attributes, or gets them from uvicorn. Any other came from `extra`."""


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {key: value for key, value in vars(record).items() if key not in _STANDARD}
    if record.exc_info and (error := record.exc_info[1]):
        # An exception's message may quote an event, so only its type and place are kept.
        frames = traceback.extract_tb(error.__traceback__)
        fields["exception"] = type(error).__name__
        fields["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return fields


class JsonFormatter(logging.Formatter):
    """This formatter writes a record as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        return json.dumps(line | _fields(record), default=str)


class TextFormatter(logging.Formatter):
    """This formatter writes a record as one line of text, with its fields as key=value."""

    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {key}={value}" for key, value in _fields(record).items())
        text = printable(record.getMessage() + fields)
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():<7} {text}"


def configure(config: LogConfig) -> None:
    """Replace the root logger's handlers with one that follows the settings."""
    plain = config.format == "text" or (config.format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if plain else JsonFormatter())
    # Libraries stay at `warning`, since below it they log payloads and credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("streamclf").setLevel(config.level.upper())
    logging.captureWarnings(True)
