"""Predicts how Kubernetes allots a node's CPU, memory and devices.

The names here are the public library, and stay supported. Each is imported on first use, so that the
command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from kubeallot.answers.results import Result as Result
    from kubeallot.api.codec import from_plain as from_plain
    from kubeallot.api.codec import to_plain as to_plain
    from kubeallot.api.errors import InputError as InputError
    from kubeallot.api.errors import Refusal as Refusal
    from kubeallot.api.kubelet_config import KubeletConfig as KubeletConfig
    from kubeallot.api.node import Node as Node
    from kubeallot.api.pod import Pod as Pod
    from kubeallot.api.quantity import Quantity as Quantity
    from kubeallot.api.release import Gate as Gate
    from kubeallot.api.release import Release as Release
    from kubeallot.checkpoint.directory import DirectoryStore as DirectoryStore
    from kubeallot.checkpoint.store import MemoryStore as MemoryStore
    from kubeallot.checkpoint.store import NullStore as NullStore
    from kubeallot.checkpoint.store import Store as Store
    from kubeallot.checkpoint.store import StoreError as StoreError
    from kubeallot.client.load import load as load
    from kubeallot.dra.objects import ResourceClaim as ResourceClaim
    from kubeallot.dra.tracker import DeviceTracker as DeviceTracker
    from kubeallot.dra.tracker import Tombstone as Tombstone
    from kubeallot.inputs.changes.files import read_changes as read_changes
    from kubeallot.kubelet.admission import Candidate as Candidate
    from kubeallot.kubelet.cgroups import Cgroup as Cgroup
    from kubeallot.kubelet.hooks import Hooks as Hooks
    from kubeallot.kubelet.kubelet import Kubelet as Kubelet
    from kubeallot.kubelet.manager import AllocationManager as AllocationManager
    from kubeallot.kubelet.runtime import ContainerReport as ContainerReport
    from kubeallot.kubelet.runtime import MemoryUsage as MemoryUsage
    from kubeallot.kubelet.runtime import RunState as RunState
    from kubeallot.kubelet.runtime import Runtime as Runtime
    from kubeallot.kubelet.runtime import RuntimeFailure as RuntimeFailure
    from kubeallot.kubelet.runtime import StillWorking as StillWorking
    from kubeallot.kubelet.simulated_runtime import SimulatedRuntime as SimulatedRuntime
    from kubeallot.library import drain as drain
    from kubeallot.library import fit as fit
    from kubeallot.library import plan as plan
    from kubeallot.library import rollout as rollout
    from kubeallot.questions.drain.results import Drain as Drain
    from kubeallot.questions.drain.results import DrainVerdict as DrainVerdict
    from kubeallot.questions.fit.results import FitResult as FitResult
    from kubeallot.questions.plan.changes import Change as Change
    from kubeallot.questions.plan.results import Plan as Plan
    from kubeallot.questions.replay.answer import replay as replay
    from kubeallot.questions.resize.answer import resize as resize
    from kubeallot.questions.rollout.results import Rollout as Rollout
    from kubeallot.questions.rollout.results import RolloutVerdict as RolloutVerdict
    from kubeallot.questions.status.answer import Status as Status
    from kubeallot.questions.status.answer import status as status
    from kubeallot.questions.why.answer import why as why
    from kubeallot.questions.why.results import Finding as Finding
    from kubeallot.simulation.cluster import Cluster as Cluster
    from kubeallot.simulation.resizes import Verdict as Verdict
    from kubeallot.simulation.state import ClusterState as ClusterState
    from kubeallot.topology.hints import Hints as Hints
    from kubeallot.topology.hints import mask_of as mask_of
    from kubeallot.topology.managers import ResourceManagers as ResourceManagers
    from kubeallot.topology.node_block import parse_node_block as parse_node_block

_MODULE_OF = {
    "AllocationManager": "kubelet.manager",
    "Candidate": "kubelet.admission",
    "Cgroup": "kubelet.cgroups",
    "Change": "questions.plan.changes",
    "Cluster": "simulation.cluster",
    "ClusterState": "simulation.state",
    "ContainerReport": "kubelet.runtime",
    "DeviceTracker": "dra.tracker",
    "DirectoryStore": "checkpoint.directory",
    "Finding": "questions.why.results",
    "Drain": "questions.drain.results",
    "DrainVerdict": "questions.drain.results",
    "FitResult": "questions.fit.results",
    "Gate": "api.release",
    "Hints": "topology.hints",
    "Hooks": "kubelet.hooks",
    "InputError": "api.errors",
    "Kubelet": "kubelet.kubelet",
    "KubeletConfig": "api.kubelet_config",
    "MemoryStore": "checkpoint.store",
    "MemoryUsage": "kubelet.runtime",
    "Node": "api.node",
    "NullStore": "checkpoint.store",
    "Plan": "questions.plan.results",
    "Pod": "api.pod",
    "Quantity": "api.quantity",
    "Refusal": "api.errors",
    "Release": "api.release",
    "ResourceClaim": "dra.objects",
    "ResourceManagers": "topology.managers",
    "Result": "answers.results",
    "Rollout": "questions.rollout.results",
    "RolloutVerdict": "questions.rollout.results",
    "RunState": "kubelet.runtime",
    "Runtime": "kubelet.runtime",
    "RuntimeFailure": "kubelet.runtime",
    "SimulatedRuntime": "kubelet.simulated_runtime",
    "Status": "questions.status.answer",
    "StillWorking": "kubelet.runtime",
    "Store": "checkpoint.store",
    "StoreError": "checkpoint.store",
    "Tombstone": "dra.tracker",
    "Verdict": "simulation.resizes",
    "drain": "library",
    "fit": "library",
    "from_plain": "api.codec",
    "load": "client.load",
    "mask_of": "topology.hints",
    "parse_node_block": "topology.node_block",
    "plan": "library",
    "read_changes": "inputs.changes.files",
    "replay": "questions.replay.answer",
    "resize": "questions.resize.answer",
    "rollout": "library",
    "status": "questions.status.answer",
    "to_plain": "api.codec",
    "why": "questions.why.answer",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*_MODULE_OF, "__version__"]
