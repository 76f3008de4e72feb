"""What the CPU and memory managers' files have in common: assignments to containers and to whole pods."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar, cast

from msgspec.structs import replace

from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import CpuState, MemoryState
from kubeallot.questions.checkpoint import entries
from kubeallot.questions.checkpoint.entries import ByContainer, Entry, Objection
from kubeallot.questions.checkpoint.findings import Loss, RepairedState
from kubeallot.questions.checkpoint.node_context import WHOLE_POD, NodeContext
from kubeallot.questions.checkpoint.policies import POLICY_CHANGES, policy_change

S = TypeVar("S", bound=CpuState | MemoryState)
T = TypeVar("T")


class ManagerEntries(Generic[S, T]):
    """The entries of the state `S`. Each holds a `T`: a set of CPUs, or blocks of memory."""

    def __init__(self, kind: type[S], named: Callable[[T], str]) -> None:
        """`named` says in words what an entry holds."""
        self._kind = kind
        self._named = named

    def _assignments(self, state: CpuState | MemoryState) -> ByContainer[T]:
        return cast("ByContainer[T]", state.assignments)

    def one_level(self, state: S) -> S:
        """Let a pod-level assignment replace those of the pod's containers, which only divide it up."""
        pods = {uid: {WHOLE_POD: cast("T", held)} for uid, held in state.pod_assignments.items()}
        return replace(state, assignments=self._assignments(state) | pods)

    def ranked(self, state: S, known: NodeContext) -> list[Entry[T]]:
        return entries.ranked(self._assignments(self.one_level(state)), known)

    def listed(self, known: NodeContext) -> ByContainer[T]:
        """Return the assignments that podresources lists."""
        return next((self._assignments(each) for each in known.listed if isinstance(each, self._kind)), {})

    def filled_in(self, state: S, more: ByContainer[T]) -> S:
        """Add the entries that the state lacks."""
        own = self._assignments(state)
        return replace(state, assignments={uid: more.get(uid, {}) | own.get(uid, {}) for uid in own | more})

    def emptied(self, state: S, policy: str, inspection: Inspection, known: NodeContext) -> RepairedState:
        """Return the repair for a change of policy, which keeps no entry."""
        losses = [self._loss(each, POLICY_CHANGES) for each in self.ranked(state, known)]
        losses += entries.missing_entries(inspection, {}, self._assignments(self.one_level(state)), known)
        return RepairedState(self._kind(policy), policy_change(state.policy, policy), losses)

    def losses(self, dropped: Iterable[tuple[Entry[T], Objection]]) -> list[Loss]:
        return [self._loss(entry, objection.reason) for entry, objection in dropped]

    def _loss(self, entry: Entry[T], reason: str) -> Loss:
        return Loss(entry.uid, entry.container, self._named(entry.held), reason)

    def additions(self, before: S, after: S, known: NodeContext) -> list[str]:
        """Describe each entry that a repair adds, and say where it comes from."""
        listed, found = self.listed(known), []
        for uid, pod in self._assignments(after).items():
            for name, held in pod.items():
                if name not in self._assignments(before).get(uid, {}):
                    is_listed = name in listed.get(uid, {})
                    source = "podresources lists" if is_listed else "the rest of the file implies"
                    found.append(f"give {known.name(uid, name)} {self._named(held)}, as {source}")
        return found
