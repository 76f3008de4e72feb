"""`fit` on real dumps, against what the real kubelet did with the pod."""

from tests.command_line import kubeallot
from tests.recorded import cases, write_files
from tests.recorded_views import verdict_view


def ask(case, folder, monkeypatch, without=()):
    write_files({name: text for name, text in case["files"].items() if not name.endswith(without)}, folder)
    monkeypatch.chdir(folder)
    return kubeallot(*case["arguments"], "-o", "json")


@cases("snapshots-fit")
def test_the_answer_is_the_recorded_one(case, tmp_path, monkeypatch):
    run = ask(case, tmp_path, monkeypatch)
    assert verdict_view(run.result) == verdict_view(case["expected"])
    assert run.status == (case["expected"]["verdict"] != "Admitted")
    assert run.result["precision"] == "exact"
    assert bool(run.result["explanation"]) == bool(run.status)
