"""What a command wants to know, so that a live cluster is asked for that and no more."""

import msgspec


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """The nodes read are those in `nodes` and those that hold a pod asked about, each with all its pods."""

    # None stands for the namespace of the kubectl context.
    namespace: str | None = None
    all_namespaces: bool = False
    # A label selector as `-l` takes it. It narrows `targets`, or without any, picks pods.
    selector: str = ""
    # Kind and name, such as ("Deployment", "web").
    targets: tuple[tuple[str, str], ...] = ()
    nodes: tuple[str, ...] = ()
    # Every node, pod and workload.
    whole_cluster: bool = False
    # The containers' memory usage.
    usage: bool = False
    # What placing a new pod needs: the DRA objects, NodeResourceTopology, priority and runtime classes.
    devices: bool = False
    # VerticalPodAutoscalers.
    autoscalers: bool = False


EVERYTHING = Question(whole_cluster=True, usage=True, devices=True, autoscalers=True)
