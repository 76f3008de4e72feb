"""What `watch` learns beside the objects: the kubelets' configuration, and which kinds are served."""

import asyncio
import contextlib
import json
from collections import Counter

from kubeallot.client.rest.failures import ApiError
from kubeallot.watch import watcher
from kubeallot.watch.findings import Reporter
from kubeallot.watch.sources import REQUIRED, KubeletConfigs
from kubeallot.watch.view import ClusterView, EngineSettings
from tests.watch.scripted import Script, node

TOPOLOGIES = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"


class StubClient:
    """It answers from a table by path, where a number is a refusal. A watch ends when its path goes."""

    server, answers = "stub", Counter()

    def __init__(self, table):
        self.table, self.asked = table, []

    async def request(self, _, path):
        self.asked.append(path := path.partition("?")[0])
        if isinstance(answer := self.table.get(path, 404), int):
            raise ApiError(answer, "refused")
        return json.dumps(answer).encode()

    async def lines(self, path):
        while path.partition("?")[0] in self.table:
            yield []
        raise ApiError(404, "refused")


@contextlib.asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    yield
    assert not task.done(), task.result()
    task.cancel()


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.01)


def test_each_kubelet_is_asked_for_its_configuration_unless_the_role_forbids_it():
    async def ask(answer):
        view = Script(*(node(f"n{number}") for number in range(10))).view
        client = StubClient({f"/api/v1/nodes/n{number}/proxy/configz": answer for number in range(10)})
        async with running(KubeletConfigs(client, view).run()):
            await until(lambda: client.asked)
        config = view.state.objects.files("n0").config
        return len(client.asked), config and config.cpu_manager_policy

    assert asyncio.run(ask({"kubeletconfig": {"cpuManagerPolicy": "static"}})) == (10, "static")
    assert asyncio.run(ask(503)) == (10, None)
    assert asyncio.run(ask(403)) == (1, None)


def test_a_kind_that_is_installed_and_removed_and_an_upgrade_are_followed(monkeypatch):
    monkeypatch.setattr(watcher, "_DISCOVERY_SECONDS", 0.01)
    table = {"/version": {"gitVersion": "v1.35.0"}, "/apis": {}}
    table |= {kind.path(): {"metadata": {"resourceVersion": "1"}} for kind in REQUIRED}
    view = ClusterView(EngineSettings(), "v1.35.0", REQUIRED)
    running_watcher = watcher.Watcher(StubClient(table), view, Reporter(print))

    async def main():
        async with running(running_watcher.run(REQUIRED)):
            table["/apis"] = {
                "groups": [{"name": "topology.node.k8s.io", "versions": [{"version": "v1alpha2"}]}]
            }
            table[TOPOLOGIES] = {"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "n"}}]}
            table["/version"] = {"gitVersion": "v1.36.0"}
            await until(lambda: view.state.objects.topology_report("n"))
            assert str(view.state.objects.control_plane_release) == "1.36"
            del table[TOPOLOGIES]
            await until(
                lambda: not (view.state.objects.topology_report("n") or running_watcher.health_problem)
            )

    asyncio.run(main())
