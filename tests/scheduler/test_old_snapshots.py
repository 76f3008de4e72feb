"""Release 0.1 saved a pod's affinity terms and spread constraints as empty blocks."""

import json
from pathlib import Path

from tests.command_line import kubeallot
from tests.scheduler.clusters import pod

# That release's redaction wrote this file. Both pods had a required anti-affinity and a zone spread.
SNAPSHOT = Path(__file__).with_name("saved-by-0.1.json")


def unknowns(target):
    run = kubeallot("fit", target, "-f", SNAPSHOT, "-o", "json")
    assert [each["verdict"] for each in run.json["results"]] == ["Admitted", "Admitted"]
    assumptions = run.json["results"][0]["assumptions"]
    return {each.partition(" are unknown")[0] for each in assumptions if " are unknown" in each}


def test_fit_says_that_a_saved_pods_terms_are_unknown():
    assert unknowns("waiting") == {
        "The pod's topology spread constraints",
        "The pod's affinity or anti-affinity terms",
        "Some running pods' affinity or anti-affinity terms",
    }


def test_a_new_pod_is_told_only_of_the_running_pods_terms(tmp_path):
    (tmp_path / "pod.json").write_text(json.dumps(pod("new")))
    assert unknowns(tmp_path / "pod.json") == {"Some running pods' affinity or anti-affinity terms"}
