"""The commands that supply a missing input, or show what kubeallot cannot see."""

import shlex

from kubeallot.questions.why.results import NextStep

COLLECT_CLUSTER = NextStep(
    text="Save the whole cluster, and ask again with -f snapshot.", command="kubeallot collect snapshot"
)


def collect_node(node: str) -> NextStep:
    return NextStep(
        text=f"On node {node}, save its hardware, kubelet configuration and checkpoints. Then ask again with "
        f"--node-files {shlex.quote(f'{node}:node-files')}.",
        command="kubeallot collect node-files --this-node",
    )


def collect_kinds(plurals: str) -> NextStep:
    return NextStep(
        text="Dump the missing objects, and ask again with -f more.json as well.",
        command=f"kubectl get {plurals} -A -o json > more.json",
    )


def kubectl(text: str, *words: str) -> NextStep:
    return NextStep(text=text, command=shlex.join(["kubectl", *words]))


def describe(text: str, kind: str, name: str, namespace: str = "") -> NextStep:
    scope = [f"--namespace={namespace}"] if namespace else []
    return kubectl(text, "describe", f"{kind.lower()}/{name}", *scope)


def kubeallot(text: str, command: str, target: str, namespace: str, *flags: str) -> NextStep:
    words = ["kubeallot", command, target, f"--namespace={namespace}", *flags]
    return NextStep(text=text, command=shlex.join(words))
