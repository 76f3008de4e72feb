"""Seeded random timelines on a small, crowded node."""

import random

from kubeallot.questions.replay.scenario import ScenarioStep, parse_scenario
from kubeallot.questions.replay.timeline import Timeline

VERSIONS = ("1.34", "1.35", "1.36", "1.37")


class RandomTimeline(Timeline):
    def __init__(self, seed, store=None):
        self.random = random.Random(seed)
        block = {"machine": {"cpus": 4, "memory": "4Gi"}}
        super().__init__(parse_scenario({"node": block, "steps": []}, VERSIONS[seed % 4], {}), store)
        self._made = 0
        for _ in range(3):
            self.play(self._new_pod())

    @property
    def running(self):
        return [pod for pod in self.node.pods.values() if pod.status.phase == "Running"]

    def next_step(self):
        if not self.running:
            return self._new_pod()
        pod = self.random.choice(self.running)
        verb = self.random.choices(
            ["resize", "create", "delete", "complete", "usage", "wait"], [12, 2, 1, 1, 2, 1]
        )[0]
        if verb == "resize":
            return ScenarioStep(verb, {"pod": pod.name, "patch": self.patch_for(pod)})
        if verb == "usage":
            return ScenarioStep(
                verb, {"pod": pod.name, "container": "app", "memory": f"{self.random.randrange(600)}Mi"}
            )
        return (
            self._new_pod() if verb == "create" else ScenarioStep(verb, 200 if verb == "wait" else pod.name)
        )

    def patch_for(self, pod):
        container = self.random.choice(pod.spec.lasting_containers)
        sizes = self._sizes(container.resources.limits, self.random.choice([1, 1, 3, 6]))
        key = "initContainers" if container.is_sidecar else "containers"
        return {"spec": {key: [{"name": container.name, "resources": sizes}]}}

    def _sizes(self, limited, scale=1):
        cpu, memory = (self.random.randrange(1, 9 * scale) for _ in range(2))
        requests = {"cpu": f"{cpu * 100}m", "memory": f"{memory * 100}Mi"}
        return {"requests": requests, "limits": {name: requests[name] for name in limited}}

    def _new_pod(self):
        self._made += 1
        limited = self.random.choice([(), ("memory",), ("cpu", "memory")])
        spec = {
            "containers": [{"name": "app", "resources": self._sizes(limited)}],
            "priority": self.random.choice([0, 0, 0, 100, 2_000_000_000]),
            "restartPolicy": self.random.choice(["Always", "OnFailure"]),
        }
        if self.random.random() < 0.3:
            spec["containers"][0]["resizePolicy"] = [
                {"resourceName": "memory", "restartPolicy": "RestartContainer"}
            ]
        if self.random.random() < 0.4:
            side = {"name": "side", "restartPolicy": "Always", "resources": self._sizes(limited)}
            spec["initContainers"] = [side, {"name": "init", "resources": self._sizes(limited)}]
        return ScenarioStep("create", {"metadata": {"name": f"p{self._made}"}, "spec": spec})
