"""Seeded pods, patches and namespace policies: mostly sensible, with every kind of slip mixed in."""

AMOUNTS = {
    "cpu": ["100m", "0.25", "500m", "1", 1, "1100m", 1.5, "2000m", "3", "4e0"],
    "memory": ["64Mi", "100M", "129e6", "256Mi", "0.5Gi", 536870912, "1Gi", "1.1Gi", "1.5Gi", "2G"],
    "ephemeral-storage": ["1Gi", "2Gi"],
    "hugepages-2Mi": ["2Mi", "4Mi", "4Mi", "3Mi"],
    "example.com/gpu": ["1", "2", "2", "500m"],
}
ODD_AMOUNTS = ["0", "-1", "1gb", "1u", "1.0005", "+1", "1Ki", "", "1mi", "1e", None]
ODD_RESOURCES = [
    "gpu",
    "pods",
    "storage",
    "CPU!",
    "a/b/c",
    "/x",
    "Ex.com/a",
    "requests.a.io/b",
    "kubernetes.io/x",
]
ODD_NAMES = ["Big", "a.b", "a_b", "x" * 64, "", "c0"]
CLAIM = {"name": "gpu", "resourceClaimName": "x"}
ODD_CLAIMS = [[CLAIM, CLAIM], [{"name": "gpu"}], [CLAIM | {"name": "A"}], [CLAIM | {"name": ""}]]
QUOTA_KEYS = {
    "cpu": ["2", "8"],
    "requests.cpu": ["3", "4500m", "20"],
    "limits.cpu": ["4", "12"],
    "memory": ["2Gi", "6G"],
    "requests.memory": ["3Gi", "12Gi"],
    "limits.memory": ["4Gi", "10G"],
    "requests.ephemeral-storage": ["2Gi"],
    "requests.example.com/gpu": ["2"],
    "hugepages-2Mi": ["6Mi"],
    "pods": ["2", "10"],
    "count/pods": ["3"],
    "services": ["0"],
}
CLASSES = [
    ("scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": "high"}, "value": 1000}),
    (
        "scheduling.k8s.io/v1/priorityclasses",
        {"metadata": {"name": "usual"}, "value": 5, "globalDefault": True},
    ),
    ("node.k8s.io/v1/runtimeclasses", {"metadata": {"name": "plain"}, "handler": "runc"}),
    (
        "node.k8s.io/v1/runtimeclasses",
        {
            "metadata": {"name": "kata"},
            "handler": "kata",
            "overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}},
            "scheduling": {
                "nodeSelector": {"vm": "yes"},
                "tolerations": [{"key": "vm", "operator": "Exists"}],
            },
        },
    ),
]


class Generator:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice

    def chance(self, percent):
        return self.random.random() * 100 < percent

    def some(self, choices, most):
        return self.random.sample(list(choices), self.random.randint(1, min(most, len(choices))))

    def resource_names(self):
        names = [name for name in AMOUNTS if self.chance(85 if name in ("cpu", "memory") else 5)]
        return names + [self.pick(ODD_RESOURCES)] * self.chance(1)

    def resources(self, guaranteed=False):
        block = {}
        for name in ("cpu", "memory") if guaranteed else self.resource_names():
            amounts = AMOUNTS.get(name, ["1", "500m"])
            low, high = sorted(self.random.choices(range(len(amounts)), k=2), reverse=self.chance(3))
            if guaranteed or (name not in ("cpu", "memory") and self.chance(85)):
                low = high
            for side, index, percent in (("requests", low, 75), ("limits", high, 100 if low == high else 70)):
                if self.chance(percent):
                    amount = self.pick(ODD_AMOUNTS) if self.chance(1) else amounts[index]
                    block.setdefault(side, {})[name] = amount
        return block

    def resize_policy(self):
        names = self.some(["cpu", "memory"], 2) + [self.pick(["cpu", "disk", ""])] * self.chance(5)
        policies = ["NotRequired", "RestartContainer"] + ["Maybe", ""] * self.chance(10)
        return [{"resourceName": name, "restartPolicy": self.pick(policies)} for name in names]

    def port(self):
        port = {"containerPort": self.pick([80, 80, 80, 443, 443, 443, 0, 70000])}
        if self.chance(50):
            port["hostPort"] = self.pick([80, 443, 8080])
        if self.chance(20):
            port["protocol"] = self.pick(["UDP", "TCP", "tcp"])
        return port

    def container(self, name, shape):
        container = {"name": self.pick(ODD_NAMES) if self.chance(1) else name, "image": "app"}
        if shape != "none":
            container["resources"] = self.resources(shape == "guaranteed")
        if self.chance(15):
            container["resizePolicy"] = self.resize_policy()
        if self.chance(6):
            container["ports"] = [self.port() for _ in range(self.pick([1, 2]))]
        if self.chance(3):
            uses = [{"name": "gpu"}, {"name": "gpu", "request": "a"}] * 2 + [{"name": "nic"}, {}]
            container.setdefault("resources", {})["claims"] = self.some(uses, 2)
        if self.chance(0.3):
            del container["name"]
        return container

    def pod(self, name):
        shape = self.pick(["any"] * 5 + ["guaranteed"] * 3 + ["none"])
        spec = {"containers": [self.container(f"c{n}", shape) for n in range(self.pick([1, 1, 2, 3]))]}
        for n in range(self.pick([0, 0, 1, 2])):
            sidecar = {"restartPolicy": "Always"} if self.chance(60) else {}
            spec.setdefault("initContainers", []).append(self.container(f"i{n}", shape) | sidecar)
        extras = [
            (60, "resourceClaims", [[CLAIM]] * 100 + ODD_CLAIMS),
            (10, "restartPolicy", ["Never", "OnFailure", "Never", "OnFailure", "Sometimes"]),
            (8, "resources", [self.resources(), {"limits": {"cpu": "8", "memory": "8Gi"}}, {}]),
            (15, "priorityClassName", ["high", "high", "high", "system-node-critical", "absent"]),
            (2, "priority", [5, 1000]),
            (12, "runtimeClassName", ["kata", "kata", "kata", "plain", "absent"]),
            (2, "overhead", [{"cpu": "250m", "memory": "120Mi"}, {"cpu": "1"}, {"cpu": "-1"}]),
            (8, "nodeSelector", [{"vm": "yes"}, {"vm": "no"}]),
            (10, "tolerations", [[{"operator": "Exists"}], [{"key": "node.kubernetes.io/unreachable"}]]),
            (15, "activeDeadlineSeconds", [60] * 20 + [0]),
            (8, "hostNetwork", [True]),
            (3, "os", [{"name": "linux"}, {"name": "windows"}, {"name": "plan9"}, {}]),
        ]
        spec |= {field: self.pick(values) for percent, field, values in extras if self.chance(percent)}
        metadata = {"name": self.pick(["Big", "a_b", "x" * 254]) if self.chance(1) else name}
        if self.chance(2):
            metadata["annotations"] = {"kubernetes.io/config.mirror": "x"}
            spec.pop("resourceClaims", None)
        return {"metadata": metadata, "spec": spec | {"nodeName": "n1"}}

    def status(self, pod):
        """What a kubelet might report: mostly the spec as it stands."""
        status = {"phase": "Succeeded" if self.chance(4) else "Running", "conditions": []}
        if self.chance(25):
            reason = self.pick(["Deferred", "Infeasible"])
            status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
        for field, reported in (
            ("containers", "containerStatuses"),
            ("initContainers", "initContainerStatuses"),
        ):
            status[reported] = []
            for container in pod["spec"].get(field, []):
                actual = {side: dict(container["resources"].get(side, {})) for side in ("requests", "limits")}
                if self.chance(20):
                    actual[self.pick(list(actual))]["cpu"] = "1750m"
                allocated = actual["requests"] | ({"memory": "700Mi"} if self.chance(15) else {})
                entry = {"name": container["name"], "state": {"running": {}}, "allocatedResources": allocated}
                status[reported].append(entry | ({"resources": actual} if self.chance(97) else {}))
        return status

    def change(self, container, guaranteed):
        """One container's entry in a strategic merge patch."""
        entry = {"name": container["name"], "resources": self.resources(guaranteed)}
        side, name = self.pick(["requests", "limits"]), self.pick(["cpu", "memory"])
        if not guaranteed and self.chance(50):
            entry["resources"] = {side: {name: self.pick(AMOUNTS[name])}}
        slips = [
            {"resources": None},
            {"resources": {side: None}},
            {"resources": {side: {name: None}}},
            {"resources": {side: {name: self.pick(ODD_AMOUNTS)}}},
            {"resources": {side: {"$patch": "delete"}}},
            {"resources": {"claims": self.pick([None, [{"name": "gpu"}]])}},
            {"resources": entry["resources"] | {"$patch": self.pick(["replace", "replace", "merge"])}},
            {"resources": entry["resources"] | {"$retainKeys": [side]}},
            {"resources": container["resources"]},
            {"resizePolicy": self.pick([None, self.resize_policy()])},
            {"image": self.pick(["other", None]), "env": [{"name": "A"}], "restartPolicy": None},
            {"name": "other"},
            {"name": "other", "image": "app"},
            {"$patch": self.pick(["delete", "replace", "merge", "drop"])},
        ]
        entry |= self.pick(slips) if self.chance(25) else {}
        if self.chance(1):
            del entry["name"]
        return entry

    def strategic_patch(self, pod):
        guaranteed = pod["status"]["qosClass"] == "Guaranteed" and self.chance(85)
        spec = {}
        for field, percent in (("containers", 90), ("initContainers", 40)):
            if (containers := pod["spec"].get(field)) and self.chance(percent):
                chosen = self.some(containers, 2)
                chosen = chosen if self.chance(20) else [each for each in containers if each in chosen]
                spec[field] = [self.change(each, guaranteed) for each in chosen]
                if self.chance(15):
                    order = containers if self.chance(70) else self.some(containers, 3)
                    spec[f"$setElementOrder/{field}"] = [{"name": each["name"]} for each in order]
        slips = [
            {"resources": self.resources()},
            {"resources": None},
            {"initContainers": None},
            {"hostname": "x"},
        ]
        patch = {"spec": spec | (self.pick(slips) if self.chance(8) else {})}
        if self.chance(3):
            patch["metadata"] = self.pick([{"name": "x"}, {"resourceVersion": "1"}, {"labels": {"a": "b"}}])
        return patch

    def json_operation(self):
        name = self.pick(["cpu", "memory"])
        container = (
            f"/spec/{self.pick(['containers'] * 4 + ['initContainers'])}/{self.pick([0] * 6 + [1, -1, '-'])}"
        )
        side = f"{container}/resources/{self.pick(['requests', 'limits'])}"
        amount = self.pick(ODD_AMOUNTS if self.chance(5) else AMOUNTS[name])
        kind = self.pick(["add", "replace"])
        return self.pick(
            [{"op": kind, "path": f"{side}/{name}", "value": amount}] * 6
            + [
                {"op": "test", "path": f"{side}/{name}", "value": amount},
                {"op": "test", "path": f"{container}/name", "value": "c0"},
                {"op": kind, "path": f"{container}/resources", "value": self.resources()},
                {"op": kind, "path": f"{side}/example.com~1gpu", "value": "1"},
                {"op": "remove", "path": self.pick([container, side, f"{side}/{name}"])},
                {"op": self.pick(["copy", "move"]), "from": f"{container}/resources/limits", "path": side},
                {"op": self.pick(["copy", "move", "swap"]), "from": "/spec/containers/0", "path": container},
            ]
        )

    def patch(self, pod):
        if self.chance(75):
            return self.strategic_patch(pod)
        return [self.json_operation() for _ in range(self.pick([1, 1, 2]))]

    def limit_range(self):
        bounds = {
            "min": {"cpu": "200m", "memory": "100Mi"},
            "max": {"cpu": "3", "memory": "1536Mi"},
            "maxLimitRequestRatio": {"cpu": "2200m", "memory": "4"},
            "default": {"cpu": "1", "memory": "512Mi"},
            "defaultRequest": {"cpu": "500m", "memory": "256Mi"},
        }
        limits = []
        for kind in self.some(["Container", "Pod"], 2):
            fields = self.some(list(bounds)[: 5 if kind == "Container" else 3], 2)
            names = self.some(["cpu", "memory"], 2)
            limits.append(
                {"type": kind} | {key: {name: bounds[key][name] for name in names} for key in fields}
            )
        return {"metadata": {"name": "range"}, "spec": {"limits": limits}}

    def quota(self):
        keys, spec = QUOTA_KEYS, {}
        if self.chance(45):
            keys = [key for key in keys if key.endswith(("cpu", "memory")) or key == "pods"]
            operator = self.pick(["In", "NotIn", "Exists", "DoesNotExist"])
            selector = {"scopeName": "PriorityClass", "operator": operator}
            selector |= {"values": ["high"]} if operator.endswith("In") else {}
            scopes = [self.pick(["Terminating", "NotTerminating", "NotBestEffort", "BestEffort"])]
            spec = self.pick([{"scopes": scopes}, {"scopeSelector": {"matchExpressions": [selector]}}])
            keys = ["pods"] if spec.get("scopes") == ["BestEffort"] else keys
        hard = {key: self.pick(QUOTA_KEYS[key]) for key in self.some(keys, 3)}
        return {"metadata": {"name": "quota"}, "spec": spec | {"hard": hard}}
