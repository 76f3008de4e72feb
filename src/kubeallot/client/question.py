"""What a command wants to know, so that a live cluster is asked for that and no more."""

import msgspec


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """The nodes asked about are those in `nodes` and those that run a pod asked about.

    Each of them is read with all its pods, and its kubelet is asked for its configuration.
    """

    # None stands for the namespace of the kubectl context.
    namespace: str | None = None
    all_namespaces: bool = False
    # A label selector as `-l` takes it. It narrows `targets`, or picks pods if there are no targets.
    selector: str = ""
    # Kind and name, such as ("Deployment", "web").
    targets: tuple[tuple[str, str], ...] = ()
    nodes: tuple[str, ...] = ()
    # Ask about every node, pod and workload.
    whole_cluster: bool = False
    # Read the containers' memory usage.
    usage: bool = False
    # Read the DRA objects, NodeResourceTopology, namespaces, and priority and runtime classes.
    devices: bool = False
    # Read VerticalPodAutoscalers, and ask about the pods that they target.
    autoscalers: bool = False
    # Read all that the scheduler reads: what `devices` reads, all other nodes and their pods, storage,
    # disruption budgets, and the Services and controllers whose pods are spread by default.
    scheduling: bool = False
    # The same as `scheduling`, unless the cluster is so large that a remedy is not worth reading it whole.
    # The snapshot then has an assumption that says so.
    remedies: bool = False
    # Read the whole cluster as its controllers see it. This is `whole_cluster` and `scheduling`, with
    # horizontal and vertical autoscalers.
    controllers: bool = False
    # Read the Events that report trouble with pods, workloads, claims and nodes.
    events: bool = False
    # Read the disruption budgets, HorizontalPodAutoscalers and workloads of the namespaces asked about.
    disruptions: bool = False


EVERYTHING = Question(controllers=True, usage=True, events=True)
