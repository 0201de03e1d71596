"""These are the names by which `tune` knows `arguments`, `reporting` and `config_for`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamclf.cli.arguments import add_input_arguments
from streamclf.cli.reporting import warn as tell

if TYPE_CHECKING:
    from streamclf.config import Config

__all__ = ["add_input_arguments", "tell", "with_mail"]


def with_mail(config: "Config", files: Sequence[str]) -> "Config":
    from streamclf.files.mail_reader import config_for

    return config_for(files, config)
