"""pytest fixtures that give a test a real control plane with a fleet of simulated nodes.

pytest imports this module in every project that has kubeallot installed, so it imports nothing more until a
test asks for a fixture.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kubeallot.fleet.testing import FleetCluster, FleetDescription


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("kubeallot_fleet", "The fleet file of the kubeallot_cluster fixture.")


@pytest.fixture(scope="session")
def kubeallot_fleet(pytestconfig: pytest.Config) -> FleetDescription:
    """The nodes of `kubeallot_cluster`: a fleet file's path, or its content. Override it in a conftest.py."""
    if name := pytestconfig.getini("kubeallot_fleet"):
        folder = pytestconfig.inipath.parent if pytestconfig.inipath else pytestconfig.rootpath
        return folder / str(name)
    return {"nodes": [{"name": "node", "count": 3, "machine": {"cpus": 8, "memory": "32Gi"}}]}


@pytest.fixture(scope="session")
def kubeallot_cluster(kubeallot_fleet: FleetDescription) -> Iterator[FleetCluster]:
    """A cluster that all tests share. Its `kubeconfig` is the path to give a client."""
    with ExitStack() as stack:
        yield _start(stack, kubeallot_fleet)


@pytest.fixture
def kubeallot_start_cluster() -> Iterator[Callable[[FleetDescription], FleetCluster]]:
    """A function that starts a private cluster from a fleet file or its content. It ends with the test."""
    with ExitStack() as stack:
        yield lambda fleet: _start(stack, fleet)


def _start(stack: ExitStack, fleet: FleetDescription) -> FleetCluster:
    from kubeallot.fleet.control_plane import ControlPlaneError
    from kubeallot.fleet.testing import running_cluster

    try:
        return stack.enter_context(running_cluster(fleet))
    except ControlPlaneError as error:
        problem = str(error)
    pytest.fail(f"kubeallot could not start the cluster: {problem}", pytrace=False)
