"""A container runtime (CRI) and a device plugin that run nothing and remember everything."""

import itertools
import threading
import time

import grpc
from wire import decode, encode, pick, serve

CREATED, RUNNING, EXITED = 0, 1, 2
ONCE = "once"  # a container with this image exits as soon as it starts


class Runtime:
    def __init__(self):
        self.sandboxes, self.containers = {}, {}
        self.memory_usage = {}  # (pod name, container name) -> bytes
        self._ids = itertools.count(1)

    def complete(self, pod):
        for container in list(self.containers.values()):
            if container["pod"] == pod:
                self._exit(container)

    def running(self, pod, name):
        for container in list(self.containers.values()):
            if (container["pod"], container["name"], container["state"]) == (pod, name, RUNNING):
                return container
        return None

    def _exit(self, container):
        if container["state"] != EXITED:
            container.update(state=EXITED, finished=time.time_ns())

    def _new_id(self):
        return f"{next(self._ids):064x}"

    def Version(self, _):
        return {1: "0.1.0", 2: "lab", 3: "1.0.0", 4: "v1"}

    def Status(self, _):
        return {1: {1: [{1: "RuntimeReady", 2: 1}, {1: "NetworkReady", 2: 1}]}}

    def RunPodSandbox(self, request):
        config, key = pick(request, 1), self._new_id()
        self.sandboxes[key] = {
            "metadata": pick(config, 1),
            "state": 0,
            "created": time.time_ns(),
            "labels": decode(config)[6],
            "annotations": decode(config)[7],
            "namespaces": pick(config, 8, 2, 1),
        }
        return {1: key}

    def StopPodSandbox(self, request):
        self.sandboxes.get(pick(request, 1).decode(), {})["state"] = 1

    def RemovePodSandbox(self, request):
        self.sandboxes.pop(pick(request, 1).decode(), None)

    def PodSandboxStatus(self, request):
        key = pick(request, 1).decode()
        box = self.sandboxes[key]
        return {
            1: {
                1: key,
                2: box["metadata"],
                3: box["state"],
                4: box["created"],
                5: {1: "127.1.0.1"},
                6: {1: {2: box["namespaces"]}},
                7: box["labels"],
                8: box["annotations"],
            }
        }

    def ListPodSandbox(self, request):
        return {
            1: [
                {
                    1: key,
                    2: box["metadata"],
                    3: box["state"],
                    4: box["created"],
                    5: box["labels"],
                    6: box["annotations"],
                }
                for key, box in _matching(self.sandboxes, pick(request, 1), labels_field=3)
            ]
        }

    def CreateContainer(self, request):
        config, key = pick(request, 2), self._new_id()
        self.containers[key] = {
            "sandbox": pick(request, 1),
            "metadata": pick(config, 1),
            "image": pick(config, 2, 1),
            "pod": pick(request, 3, 1, 1).decode(),
            "name": pick(config, 1, 1).decode(),
            "labels": decode(config)[9],
            "annotations": decode(config)[10],
            "resources": dict(decode(pick(config, 15, 1))),
            "state": CREATED,
            "created": time.time_ns(),
            "started": 0,
            "finished": 0,
        }
        return {1: key}

    def StartContainer(self, request):
        container = self.containers[pick(request, 1).decode()]
        container.update(state=RUNNING, started=time.time_ns())
        if ONCE.encode() in container["image"]:
            self._exit(container)

    def StopContainer(self, request):
        if container := self.containers.get(pick(request, 1).decode()):
            self._exit(container)

    def RemoveContainer(self, request):
        self.containers.pop(pick(request, 1).decode(), None)

    def UpdateContainerResources(self, request):
        self.containers[pick(request, 1).decode()]["resources"].update(decode(pick(request, 2)))

    def ListContainers(self, request):
        sandbox = pick(request, 1, 3)
        return {
            1: [
                {
                    1: key,
                    2: c["sandbox"],
                    3: c["metadata"],
                    4: {1: c["image"]},
                    5: c["image"],
                    6: c["state"],
                    7: c["created"],
                    8: c["labels"],
                    9: c["annotations"],
                }
                for key, c in _matching(self.containers, pick(request, 1), labels_field=4)
                if sandbox in (b"", c["sandbox"])
            ]
        }

    def ContainerStatus(self, request):
        key = pick(request, 1).decode()
        c = self.containers[key]
        # The kubelet deletes the log path (15) with the container; its /var/log is private.
        return {
            1: {
                1: key,
                2: c["metadata"],
                3: c["state"],
                4: c["created"],
                5: c["started"],
                6: c["finished"],
                8: {1: c["image"]},
                9: c["image"],
                10: "Completed" if c["state"] == EXITED else "",
                12: c["labels"],
                13: c["annotations"],
                15: f"/var/log/{key}.log",
                16: {1: c["resources"]},
            }
        }

    def ListContainerStats(self, request):
        now, sandbox, stats = time.time_ns(), pick(request, 1, 2), []
        for key, c in list(self.containers.items()):
            # The kubelet matches by name alone, so another pod's container would pass for this pod's.
            if sandbox and c["sandbox"] != sandbox:
                continue
            used = {1: self.memory_usage.get((c["pod"], c["name"]), 1 << 20)}
            stats.append(
                {
                    1: {1: key, 2: c["metadata"], 3: c["labels"]},
                    2: {1: now, 2: {1: 1}},
                    3: {1: now, 2: used, 4: used},
                }
            )
        return {1: stats}

    def ImageStatus(self, request):
        image = pick(request, 1, 1)
        return {1: {1: image, 2: image, 4: 1}}

    def ImageFsInfo(self, _):
        usage = {1: time.time_ns(), 2: {1: "/"}, 3: {1: 1}, 4: {1: 1}}
        return {1: usage, 2: usage}

    def _nothing(self, _):
        return {}

    ListImages = UpdateRuntimeConfig = UpdatePodSandboxResources = ReopenContainerLog = _nothing


def _matching(items, query, labels_field):
    key, state, labels = pick(query, 1).decode(), decode(query)[2], decode(query)[labels_field]
    return [
        (k, item)
        for k, item in list(items.items())
        if key in ("", k)
        and all(label in item["labels"] for label in labels)
        and (not state or item["state"] == pick(state[0], 1, default=0))
    ]


class DevicePlugin:
    """Advertises `devices` ([{id, numa}]) as the extended resource `resource`."""

    def __init__(self, folder, resource, devices):
        self._devices, self._stopped = devices, threading.Event()
        endpoint = resource.replace("/", "-") + ".sock"
        self._server = serve(folder / endpoint, self, streams={"ListAndWatch"})
        with grpc.insecure_channel(f"unix://{folder}/kubelet.sock") as channel:
            register = channel.unary_unary("/v1beta1.Registration/Register")
            register(encode({1: "v1beta1", 2: endpoint, 3: resource}), timeout=60, wait_for_ready=True)

    def stop(self):
        self._stopped.set()
        self._server.stop(0).wait()

    def GetDevicePluginOptions(self, _):
        return {}

    def ListAndWatch(self, _):
        def placed(device):
            return {} if device.get("numa") is None else {3: {1: {1: device["numa"]}}}

        yield {1: [{1: d["id"], 2: "Healthy", **placed(d)} for d in self._devices]}
        self._stopped.wait()

    def Allocate(self, request):
        return {1: [{} for _ in decode(request)[1]]}
