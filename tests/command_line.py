"""Runs the command line inside the test's process."""

import contextlib
import io
import json
from typing import NamedTuple

from kubeallot.cli.main import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def result(self):
        (only,) = self.json["results"]
        return only


def kubeallot(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    out.flush()
    return Run(status, out.buffer.getvalue().decode(), err.getvalue())
