"""Independent copies of a kubelet and of a simulated runtime, for a simulation that tries a change.

Pods, records and conditions are immutable, so a copy needs only new dicts and lists around them. These
are functions rather than methods, because every public method of an exported class is supported for
ever. This is therefore the one module that reaches into the private attributes of the kubelet's parts.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from kubeallot.api.release import Gate
from kubeallot.checkpoint.store import MemoryStore, NullStore, Store
from kubeallot.kubelet.admission import ManagersHandler, admit_under_pressure
from kubeallot.kubelet.guard import Guard
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.kubelet import Kubelet
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.metrics import Histogram, Metrics
from kubeallot.kubelet.records import Records
from kubeallot.kubelet.runtime import Runtime
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers

T = TypeVar("T")
_MUTABLE = frozenset((dict, list, set))


def fork_kubelet(
    kubelet: Kubelet, *, runtime: Runtime, store: Store, hooks: Hooks, managers: ResourceManagers | None
) -> Kubelet:
    """Return a kubelet in exactly the same state, which talks only to the given parts.

    The caller passes copies of the parent's runtime, store and resource managers. Nothing is read from
    them or written to them here. Admit handlers that were added with `add_handler` are shared.
    """
    fork = _copy(kubelet)
    fork._hooks, fork._runtime = hooks, runtime
    fork.manager = _fork_manager(kubelet.manager, store, replace(hooks, request_sync=fork.request_sync))
    old_handler = next((each for each in fork.manager._pods.handlers if type(each) is ManagersHandler), None)
    _set_managers(fork.manager, managers, for_resizes=old_handler is None or old_handler.for_resizes)
    sync = fork._sync = _copy(kubelet._sync)
    sync._manager, sync._runtime, sync._hooks = fork.manager, runtime, hooks
    actuator = sync._actuator = _copy(sync._actuator)
    actuator._manager, actuator._runtime = fork.manager, runtime
    sync._backoff = _copy(sync._backoff)
    sync._backoff._hooks = hooks
    cpusets = fork._cpusets = _copy(kubelet._cpusets)
    cpusets._manager, cpusets._runtime, cpusets._hooks = fork.manager, runtime, hooks
    return fork


def fork_runtime(runtime: SimulatedRuntime, now: Callable[[], float]) -> SimulatedRuntime:
    """Return a runtime with the same containers and injected faults, which reads the given clock."""
    fork = _copy(runtime)
    fork._now = now
    fork._sandboxes = {
        uid: replace(each, containers=each.containers.copy()) for uid, each in runtime._sandboxes.items()
    }
    fork._faults = {
        uid: replace(each, memory_usage=each.memory_usage.copy()) for uid, each in runtime._faults.items()
    }
    return fork


def fork_store(store: MemoryStore) -> MemoryStore:
    """Return a store that holds the same checkpoints."""
    return _copy(store)


def attach_managers(kubelet: Kubelet, managers: ResourceManagers, *, for_resizes: bool) -> None:
    """Give a kubelet its resource managers after it was made, in place of any that it has.

    The managers must already know the running pods, through their `resume`. Without `for_resizes`,
    only new pods are put before them.
    """
    _set_managers(kubelet.manager, managers, for_resizes=for_resizes)


def _set_managers(
    manager: AllocationManager, managers: ResourceManagers | None, *, for_resizes: bool
) -> None:
    manager._managers = managers
    handlers = [each for each in manager._pods.handlers if type(each) is not ManagersHandler]
    if managers:
        handlers.insert(handlers.index(admit_under_pressure) + 1, ManagersHandler(managers, for_resizes))
    manager._pods.handlers = handlers


def _fork_manager(parent: AllocationManager, store: Store, hooks: Hooks) -> AllocationManager:
    if not parent.release.enabled(Gate.IN_PLACE_RESIZE):
        store = NullStore()
    with parent._guard:
        fork = _copy(parent)
        fork._guard = Guard()
        fork.metrics = _fork_metrics(parent.metrics)
        fork._actuated = _fork_records(parent._actuated, store)
        conditions = fork._conditions = _copy(parent._conditions)
        conditions._now, conditions._metrics = hooks.now, fork.metrics
        pods = fork._pods = _copy(parent._pods)
        pods._hooks, pods._guard = hooks, fork._guard
        pods.records = _fork_records(pods.records, store)
        pods.node_info = _copy(pods.node_info)
        resizer = fork._resizer = _copy(parent._resizer)
        resizer._state, resizer._conditions = pods, conditions
        resizer._metrics, resizer._now = fork.metrics, hooks.now
        return fork


def _fork_records(records: Records, store: Store) -> Records:
    fork = _copy(records)
    fork._store = store
    return fork


def _fork_metrics(metrics: Metrics) -> Metrics:
    with metrics._lock:
        fork = _copy(metrics)
        fork._histograms = {
            key: Histogram(old.counts.copy(), old.total) for key, old in fork._histograms.items()
        }
    fork._lock = threading.Lock()
    return fork


def _copy(original: T) -> T:
    """Copy an object and the dicts, lists and sets that are its attributes, but not what those hold."""
    twin = object.__new__(type(original))
    for name, value in vars(original).items():
        setattr(twin, name, value.copy() if type(value) in _MUTABLE else value)
    return twin
