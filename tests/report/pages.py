"""Questions to ask of the examples, made-up plans, and a page read without a browser."""

import base64
import gzip
import json
from html.parser import HTMLParser
from pathlib import Path

from kubeallot.answers.results import ValueChange
from kubeallot.questions.node_resources import Room
from kubeallot.questions.plan.results import NodeRoom, Plan, PlannedResize, Step, Summary
from kubeallot.report.html.plan import plan_page
from kubeallot.report.html.render import render
from kubeallot.simulation.resizes import Verdict
from tests.command_line import kubeallot

ROOT = Path(__file__).parents[2]
SHOP, NUMA, GPU = (("-f", ROOT / "examples" / name) for name in ("shop", "numa/cluster", "gpu"))
INCIDENT, MAINTENANCE = (("-f", ROOT / "examples" / name) for name in ("incident", "maintenance/cluster"))
CHANGES = ROOT / "examples/recommendations"
QUESTIONS = {
    "plan-vpa": ("plan", CHANGES / "vpa.yaml", *SHOP),
    "plan-krr": ("plan", CHANGES / "krr.json", *SHOP),
    "plan-csv": ("plan", CHANGES / "sizes.csv", *SHOP),
    "status-resizes": ("status", *SHOP),
    "status-numa": ("status", "node-a", "node-b", *NUMA),
    "status-devices": ("status", *GPU),
    "fit-rejected": ("fit", "deploy/encoder", "-n", "media", *NUMA),
    "fit-replicas": ("fit", ROOT / "examples/numa/thumbnailer.yaml", "--replicas", 4, *NUMA),
    "fit-devices": ("fit", "trainer", "-n", "ml", *GPU),
    "why": ("why", "-A", *INCIDENT),
    "why-resizes": ("why", "-A", *SHOP),
    "drain": ("drain", "node-a", *MAINTENANCE),
    "drain-most": ("drain", "--most", *MAINTENANCE),
    "rollout": ("rollout", ROOT / "examples/maintenance/release.yaml", *MAINTENANCE),
}


def html_of(*arguments):
    run = kubeallot(*arguments, "-o", "html")
    assert run.status in (0, 1), run.err
    return run.out


def html_of_plan(plan, **more):
    return render(plan_page(plan, **more)).decode()


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


class Parsed(HTMLParser):
    """`visible` is the text that needs no script; `tables` has each row's cells, details and tags."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.tables, self._texts = [], {}, []
        self.feed(html)
        self.visible = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        tag, attributes = self.elements[-1] if self.elements else ("", {})
        if attributes.get("id") == "rows" and data.strip():
            packed = json.loads(gzip.decompress(base64.b64decode(data)))
            for name, rows in packed["rows"].items():
                self.tables[name] = [[[packed["parts"][n] for n in each] for each in row[:3]] for row in rows]
        elif tag not in ("script", "style"):
            self._texts.append(data)

    def cells(self, table):
        return [cells for cells, _, _ in self.tables[table]]

    def text(self, *tables):
        """Of these tables, or else of the whole page."""
        if tables:
            return "\n".join(strings_in([self.tables[name] for name in tables]))
        return "\n".join([self.visible, *strings_in(self.tables)])


def made_up_plan(nodes, pods_per_node=10):
    """Node N has N millicores free afterwards. The last pod of each node is Deferred."""
    sizes, results, steps = [], [], []
    for number in range(nodes):
        node = f"node-{number}"
        sizes.append(NodeRoom(name=node, before=_sizes(6000), after=_sizes(number)))
        for index in range(pods_per_node):
            verdict = Verdict.DEFERRED if index == pods_per_node - 1 else Verdict.ACCEPTED
            results.append(_result(len(results) + 1, node, verdict))
            steps.append(_step(results[-1]))
    nothing = {"cpu": "0", "memory": "0"}
    summary = Summary(
        pods=len(results),
        verdicts={Verdict.ACCEPTED: len(results) - nodes, Verdict.DEFERRED: nodes},
        split_pods=0,
        restarted_pods=0,
        restarted_containers=0,
        vpa_evictions=0,
        evictions_if_in_place_or_recreate=nodes,
        freed=nothing,
        added=nothing,
        waiting=nothing,
    )
    return Plan(summary=summary, results=results, steps=steps, nodes=sizes)


def _sizes(free):
    return Room(allocatable={"cpu": "8"}, used={"cpu": f"{8000 - free}m"}, free={"cpu": f"{free}m"})


def _result(number, node, verdict):
    return PlannedResize(
        namespace="shop",
        pod=f"web-{number}",
        node=node,
        verdict=verdict,
        message="" if verdict.is_yes else f"Node didn't have enough resource: cpu, requested: {number}",
        changes=[ValueChange(container="app", resource="cpu", requirement="requests", before="1", after="2")],
        assumptions=[f"The kubelet configuration of {node} is not known."],
        steps=[number],
        workload="deploy/web",
        same_cause_as="" if verdict.is_yes else "shop/web-10",
    )


def _step(result):
    return Step(
        verb="resize",
        namespace=result.namespace,
        pod=result.pod,
        command=f"kubectl patch pod/{result.pod} --namespace=shop --subresource=resize",
        number=result.steps[0],
        node=result.node,
        part="whole",
        verdict=result.verdict,
        send=result.verdict.is_yes,
    )
