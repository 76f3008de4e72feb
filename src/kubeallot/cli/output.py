"""Results go to standard output; warnings and progress to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from kubeallot.api.codec import to_json, to_plain
from kubeallot.report.text import printable

STRUCTURED = ("json", "yaml")
HTML = "html"
# Work that ends sooner needs no progress bar, and is spared the import.
_PATIENCE_SECONDS = 0.7

Progress = Callable[[int, int], None]


def write_structured(value: object, form: str) -> None:
    """Write structs or plain values as `json` or `yaml`, in UTF-8."""
    if form == "json":
        data = msgspec.json.format(to_json(value), indent=2) + b"\n"
    else:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        data = yaml.dump(to_plain(value), Dumper=dumper, sort_keys=False, allow_unicode=True).encode()
    write_bytes(data)


def write_bytes(data: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(data)


def write_text(text: str) -> None:
    sys.stdout.write(text if text.endswith("\n") else text + "\n")


def warn(*warnings: str) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress | None]:
    """Yields a callback for (done, total), or None where no terminal is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    began = time.monotonic()
    shown: Progress | None = None
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            nonlocal shown
            if shown is None and time.monotonic() - began > _PATIENCE_SECONDS:
                shown = stack.enter_context(_rich_bar(title))
            if shown:
                shown(done, total)

        yield report


@contextmanager
def _rich_bar(title: str) -> Iterator[Progress]:
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title)
        yield lambda done, total: bar.update(task, completed=done, total=total)
