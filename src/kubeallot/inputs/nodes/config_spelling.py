"""Names what is misspelt in a kubelet's configuration.

These are warnings and not errors, since the file may be a real node's, which runs or fails just as it says.
"""

from collections.abc import Iterator

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.release import Gate
from kubeallot.api.spelling import misspelt_fields, nearest
from kubeallot.inputs.nodes.kubelet_config import ATTRIBUTES, Settings
from kubeallot.topology.alignment import BEST_EFFORT, RESTRICTED, SINGLE_NUMA_NODE

_CHOICES = {
    "cpuManagerPolicy": ("none", "static"),
    "memoryManagerPolicy": ("None", "Static"),
    "topologyManagerPolicy": ("none", BEST_EFFORT, RESTRICTED, SINGLE_NUMA_NODE),
    "topologyManagerScope": ("container", "pod"),
}
_EVICTION_SIGNALS = (
    *("memory.available", "allocatableMemory.available", "pid.available"),
    *(f"{disk}fs.{free}" for disk in ("node", "image", "container") for free in ("available", "inodesFree")),
)
_GATES = tuple(gate.value for gate in Gate)
_IGNORED = "The kubelet ignores it, and so do the answers."


def warnings_on(settings: Settings, file: str) -> list[str]:
    warnings = [
        f"{fault.within(file=file)}. {_IGNORED}" for fault in misspelt_fields(settings, KubeletConfig)
    ]
    return warnings + [f"{file}: {each}" for each in _wrong_values(settings)]


def _wrong_values(settings: Settings) -> Iterator[str]:
    for key, values in _CHOICES.items():
        if (value := settings.get(key)) and value not in values:
            yield f'{key}: the kubelet refuses "{value!s:.60}". Write {" or ".join(values)}.'
    for signal in _keys(settings, "evictionHard"):
        if signal not in _EVICTION_SIGNALS:
            meant = nearest(signal, _EVICTION_SIGNALS) or f"a signal such as {_EVICTION_SIGNALS[0]}"
            yield f'evictionHard: the kubelet refuses "{signal:.60}". Write {meant}.'
    for gate in _keys(settings, "featureGates"):
        if gate not in _GATES and (similar := nearest(gate, _GATES)):
            yield f'featureGates: "{gate}" is not known (did you mean {similar}?).'
    if misplaced := [key for key in _keys(settings, "spec") if key in ATTRIBUTES]:
        yield f"spec.{misplaced[0]}: a KubeletConfiguration has no spec. {_IGNORED}"


def _keys(settings: Settings, field: str) -> list[str]:
    return list(block) if isinstance(block := settings.get(field), dict) else []
