"""Events in both of the API's shapes, and what of them is saved."""

import pytest

from kubeallot.api.documents import Document
from kubeallot.inputs.snapshots.memory import snapshot_of
from kubeallot.inputs.snapshots.redaction import saved_document

ABOUT = {"kind": "Pod", "name": "a"}
SHARED = {"kind": "Event", "metadata": {"name": "a.1", "namespace": "shop"}, "reason": "Evicted"}


def test_both_shapes_are_one_object():
    core = SHARED | {"apiVersion": "v1", "involvedObject": ABOUT, "message": "low", "count": 2}
    newer = SHARED | {
        "apiVersion": "events.k8s.io/v1",
        "regarding": ABOUT,
        "note": "low",
        "deprecatedCount": 2,
    }
    snapshot = snapshot_of(newer, core)
    assert ([each.plain for each in snapshot.documents["Event"]], snapshot.warnings) == ([core], [])


@pytest.mark.parametrize(
    ("reason", "message", "is_saved"),
    [
        ("OutOfcpu", "Node didn't have enough resource: cpu", True),
        ("FailedPostStartHook", "Exec lifecycle hook ([login secret]) failed", False),
        ("FailedCreate", 'Error creating: pods "web-1" is forbidden: exceeded quota: team', True),
        ("FailedCreate", 'Error creating: admission webhook "a" denied: secret exceeded quota', False),
        (
            "FailedCreate",
            'Error creating: Pod "web-1" is invalid: env[0].name: Invalid value: "secret"',
            False,
        ),
    ],
)
def test_a_message_is_saved_only_where_kubernetes_wrote_all_of_it(reason, message, is_saved):
    saved = saved_document(Document("Event", SHARED | {"reason": reason, "message": message}))
    assert ("message" in saved, saved["reason"]) == (is_saved, reason)
