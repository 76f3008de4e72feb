import contextlib

import pytest

from tests.fleet.running import FleetProcess, Pods


@pytest.fixture(scope="module")
def plane(start_cluster):
    """An API server for one module, so that no other test meets the fleet's nodes."""
    return start_cluster()


@pytest.fixture
def pods(plane):
    return Pods(plane)


@pytest.fixture
def new_fleet(plane, tmp_path):
    """Makes fleets, not yet started, that end with the test."""

    def make(groups, *flags, kubeconfig=None, name=None):
        flags = ("--kubeconfig", kubeconfig or plane.kubeconfig(), *flags)
        return stack.enter_context(FleetProcess(tmp_path, groups, *flags, name=name))

    with contextlib.ExitStack() as stack:
        yield make
