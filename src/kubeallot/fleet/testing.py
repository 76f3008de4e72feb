"""Runs `kubeallot fleet --start-cluster` for the length of a `with` block, for the pytest plugin."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubeallot.fleet.control_plane import ControlPlaneError, end_with_parent

# The path of a fleet file, or what such a file would hold.
FleetDescription = str | os.PathLike[str] | Mapping[str, Any]

_ANNOUNCEMENT = "export KUBECONFIG="
_STOP_SECONDS = 30


@dataclass(frozen=True)
class FleetCluster:
    """A running cluster whose nodes are registered."""

    # It logs in as an administrator.
    kubeconfig: Path
    # What the fleet has written to standard error.
    log: Path

    @property
    def env(self) -> dict[str, str]:
        """This process's environment with KUBECONFIG set, for a controller that a test starts."""
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig)}

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        """Run kubectl on this cluster, and return its output. Raises RuntimeError if it fails."""
        flags = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.log.parent / 'kubectl-cache'}"
        done = subprocess.run(["kubectl", *flags, *arguments], input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {shlex.join(arguments)}: {done.stderr.strip()}")
        return done.stdout


@contextmanager
def running_cluster(fleet: FleetDescription) -> Iterator[FleetCluster]:
    """Raises ControlPlaneError, with the fleet's own message, if the cluster does not start."""
    with tempfile.TemporaryDirectory(prefix="kubeallot-") as name:
        file, log = Path(name, "fleet.json"), Path(name, "fleet.log")
        if isinstance(fleet, Mapping):
            file.write_text(json.dumps(dict(fleet)))
        else:
            file = Path(fleet).absolute()
        command = [sys.executable, "-m", "kubeallot", "fleet", str(file), "--start-cluster"]
        with (
            log.open("wb") as errors,
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                preexec_fn=end_with_parent if sys.platform == "linux" else None,
            ) as process,
        ):
            try:
                line = process.stdout.readline() if process.stdout else ""
                if not line.startswith(_ANNOUNCEMENT):
                    process.wait()
                    raise ControlPlaneError(log.read_text(errors="replace").strip())
                yield FleetCluster(Path(*shlex.split(line.removeprefix(_ANNOUNCEMENT))), log)
            finally:
                process.terminate()
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
