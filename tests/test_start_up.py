"""What `resize` loads decides how quickly it starts."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent.parent / "examples" / "shop"
NEVER_NEEDED = {"dra.objects", "scheduler.volumes.binder", "topology.managers", "checkpoint.formats"}


@pytest.mark.parametrize(
    ("cpu", "verdict", "unneeded"),
    [("600m", "Accepted", NEVER_NEEDED | {"scheduler"}), ("2", "Deferred", NEVER_NEEDED)],
)
def test_an_ordinary_resize_loads_only_what_it_needs(cpu, verdict, unneeded):
    arguments = ["resize", "web-0", "-n", "shop", "--cpu", cpu, "-f", str(EXAMPLE)]
    code = f"import sys; from kubeallot.cli.main import main; main({arguments}); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert verdict in words
    assert "kubeallot.simulation.state" in words
    assert not {f"kubeallot.{name}" for name in unneeded}.intersection(words)
