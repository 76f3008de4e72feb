"""Makes a Snapshot of objects that are already in memory."""

from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.simulation.snapshot import Snapshot


def snapshot_of(*objects: object, namespace: str = "default") -> Snapshot:
    """Take dicts, List objects, typed pods and nodes, and lists of any of these.

    `namespace` is for objects that state none. Any other type is an InputError, and so is any
    faulty object, since these are the objects that a question is about.
    """
    return read_snapshot((), namespace=namespace, objects=objects, is_manifest=True)
