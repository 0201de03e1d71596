"""Run the service: HTTP, and Kafka when kafka.bootstrap_servers is set."""

from __future__ import annotations

import argparse
import faulthandler
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.runtime.service import Service


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load", type=Path, metavar="MODEL", help="seed a new service with a saved model"
    )


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.cli import logs
    from streamclf.web.server import serve

    logs.configure(config.log)
    faulthandler.enable(2)  # Or a crash in native code would leave nothing on standard error.
    if config.spamd.enabled:
        from streamclf.files.mail_reader import with_mail_field
        from streamclf.spamd.listener import SpamdListener

        service = _service(config if args.load else with_mail_field(config), args.load)
        serve(service, beside=SpamdListener(service).listening())
    else:
        serve(_service(config, args.load))
    return 0


def _service(config: Config, seed: Path | None) -> Service:
    if config.kafka.bootstrap_servers:
        from streamclf.kafka.worker import KafkaService

        return KafkaService(config, seed)
    from streamclf.runtime.local import StandaloneService

    return StandaloneService(config, seed)
