"""What the resource managers answer, and the facts from which an answer can be explained."""

import msgspec

from kubeallot.api.errors import Refusal

TOPOLOGY_AFFINITY_ERROR = "TopologyAffinityError"
SMT_ALIGNMENT_ERROR = "SMTAlignmentError"
UNEXPECTED_ADMISSION_ERROR = "UnexpectedAdmissionError"
POD_LEVEL_RESOURCES_INCOMPATIBLE = "PodLevelResourcesIncompatible"


class AllocationError(Exception):
    """A manager cannot serve a container. It never leaves this package: callers get its refusal."""

    def __init__(self, cause: str, **figures: int | str) -> None:
        super().__init__(cause)
        message = f"Allocate failed due to {cause}, which is unexpected"
        self.refusal = Refusal(UNEXPECTED_ADMISSION_ERROR, message, figures)


class Demand(msgspec.Struct, frozen=True):
    """What is asked of one resource, in CPUs, bytes or devices, and what each NUMA node has of it."""

    resource: str
    amount: int
    # What the container may use, including what its init containers left. Key -1 is "on no node".
    free: dict[int, int]
    # The fewest nodes that could serve it on an empty machine. Only a placement this wide is preferred.
    minimum_width: int
    # The init containers whose CPUs or devices can be reused, with their NUMA nodes. The container's hints
    # must include those nodes.
    tied_by: dict[str, tuple[int, ...]] = {}


class Facts(msgspec.Struct, frozen=True):
    # The fields down to `missed_multiple` describe a rejection. The container is empty if the pod as a whole
    # could not be aligned.
    container: str = ""
    demands: tuple[Demand, ...] = ()
    # The nodes that the topology manager had chosen when a manager failed, if it chose any.
    chosen_nodes: tuple[int, ...] = ()
    # By pod UID, the CPUs that its init containers hold and nothing has reused.
    leaked_cpus: dict[str, frozenset[int]] = {}
    # The sets of nodes on which memory is pinned, with the UIDs of its pods. A node can be used only
    # together with exactly the others of its set.
    memory_groups: dict[tuple[int, ...], tuple[str, ...]] = {}
    # What `full-pcpus-only` wants the container's CPUs to be a multiple of, if they are not.
    missed_multiple: int | None = None

    # These describe an admission: CPUs that the pod was given although they are reserved, or belong to
    # another container.
    reserved_cpus_taken: frozenset[int] = frozenset()
    assigned_cpus_taken: frozenset[int] = frozenset()


class Admission(msgspec.Struct, frozen=True):
    refusal: Refusal | None = None
    # The messages of `PodLevelResourcesIncompatible` events. A rejected pod has none.
    warnings: tuple[str, ...] = ()
    facts: Facts = Facts()
