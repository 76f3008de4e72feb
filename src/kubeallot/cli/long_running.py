"""The flag, the libraries and the log that `fleet` and `watch` share."""

import importlib.util
import logging
import re
import sys

import click

from kubeallot.api.errors import InputError
from kubeallot.api.extras import LIBRARIES, install_hint
from kubeallot.cli.options import checked
from kubeallot.report.text import printable

_ADDRESS = re.compile(r"(?:(?:\[([^\]]+)\]|([^:]*)):)?([0-9]{1,5})")


def _address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match[3]) > 65535:
        raise InputError(f'"{text}" is not an address', hint="write 9090 or 0.0.0.0:9090")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


listen_option = click.option(
    "--listen",
    metavar="[HOST:]PORT",
    default="0",
    callback=checked(_address),
    help="Where to serve /metrics and /healthz. By default a free port on 127.0.0.1.",
)


def require_libraries(command: str) -> None:
    if not all(map(importlib.util.find_spec, LIBRARIES["fleet"])):
        raise InputError(f"{command} needs the extra kubeallot[{command}]", hint=install_hint("fleet"))


class _Formatter(logging.Formatter):
    """Messages quote names and answers that others wrote."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno > logging.INFO else "") + printable(record.message)


def log_to_standard_error() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    log = logging.getLogger("kubeallot")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
