"""The events that the kubelet records about resources, in its own wording."""

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Container, Pod, ResourceList
from kubeallot.api.release import Behaviour, Release

NORMAL = "Normal"
WARNING = "Warning"
KILLING = "Killing"

# Go's JSON encoder escapes these, for the sake of HTML.
_GO_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})


class _Sizes(msgspec.Struct, frozen=True):
    generation: int | None
    error: str


class Event(msgspec.Struct, frozen=True):
    pod: Pod
    type: str
    reason: str
    summary: str
    # A resize event ends in the pod's sizes as JSON. Few are ever read, so that is written on demand.
    sizes: _Sizes | None = None
    container: str = ""

    @property
    def message(self) -> str:
        if self.sizes is None:
            return self.summary
        spec = self.pod.spec
        groups = (("initContainers", spec.init_containers), ("containers", spec.containers))
        payload: dict[str, object] = {key: list(map(_sizes_of, group)) for key, group in groups if group}
        if self.sizes.generation is not None:
            payload["generation"] = self.sizes.generation
        if self.sizes.error:
            payload["error"] = self.sizes.error
        text = msgspec.json.encode(payload).decode()
        return f"{self.summary}: {text.translate(_GO_ESCAPES)}"


def _sizes_of(container: Container) -> dict[str, object]:
    resources = container.resources
    fields = {
        "limits": _spelled(resources.limits),
        "requests": _spelled(resources.requests),
        "claims": msgspec.to_builtins(resources.claims),
    }
    return {"name": container.name, "resources": {key: value for key, value in fields.items() if value}}


def _spelled(resources: ResourceList) -> dict[str, str]:
    return {name: str(resources[name]) for name in sorted(resources)}


def resize_started(allocated: Pod) -> Event:
    sizes = _Sizes(allocated.metadata.generation, "")
    return Event(allocated, NORMAL, "ResizeStarted", "Pod resize started", sizes)


def resize_pending(desired: Pod, verdict: str, refusal: Refusal, release: Release) -> Event:
    named = refusal.reason if release.has(Behaviour.EVENT_NAMES_HANDLER_REASON) else verdict
    sizes = _Sizes(desired.metadata.generation, refusal.message)
    return Event(desired, WARNING, f"Resize{verdict}", f"Pod resize {named}", sizes)


def resize_error(allocated: Pod, generation: int, error: str) -> Event:
    return Event(allocated, WARNING, "ResizeError", "Pod resize error", _Sizes(generation, error))


def resize_completed(allocated: Pod, generation: int, release: Release) -> Event:
    sizes = _Sizes(generation if release.has(Behaviour.RESIZE_PROGRESS_EVENTS) else None, "")
    return Event(allocated, NORMAL, "ResizeCompleted", "Pod resize completed", sizes)


def restarting_for_resize(allocated: Pod, container: str) -> Event:
    summary = f"Container {container} resize requires restart"
    return Event(allocated, NORMAL, KILLING, summary, container=container)


def failed_start(pod: Pod, container: str, error: str) -> Event:
    """Without a container, it is the pod's sandbox that could not be started."""
    if not container:
        return warning(pod, "FailedCreatePodSandBox", f"Failed to create pod sandbox: {error}")
    return Event(pod, WARNING, "Failed", f"Error: {error}", container=container)


def warning(pod: Pod, reason: str, message: str) -> Event:
    return Event(pod, WARNING, reason, message)
