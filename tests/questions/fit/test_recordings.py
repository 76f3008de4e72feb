"""`fit` on real dumps, against what the real kubelet did with the pod."""

import pytest

from tests.command_line import kubeallot
from tests.recorded import cases, cases_of_every_release, write_files
from tests.recorded_views import verdict_view


def ask(case, folder, monkeypatch, without=()):
    write_files({name: text for name, text in case["files"].items() if not name.endswith(without)}, folder)
    monkeypatch.chdir(folder)
    return kubeallot(*case["arguments"], "-o", "json")


@cases_of_every_release("snapshots-fit")
def test_the_answer_is_the_recorded_one(case, tmp_path, monkeypatch):
    run = ask(case, tmp_path, monkeypatch)
    assert verdict_view(run.result) == verdict_view(case["expected"])
    assert run.status == (case["expected"]["verdict"] != "Admitted")
    assert run.result["precision"] == "exact"
    assert bool(run.result["explanation"]) == bool(run.status)


@cases("snapshots-fit")
@pytest.mark.parametrize(
    "without", [("_state", "_checkpoint"), ("lscpu.txt", "node.json"), ("configz.json",)]
)
def test_with_files_missing_nothing_false_is_said(case, without, tmp_path, monkeypatch):
    result, real = ask(case, tmp_path, monkeypatch, without).result, case["expected"]
    if result["precision"] == "exact":
        assert verdict_view(result) == verdict_view(real)
        return
    assert "would tell" in " ".join(result["assumptions"])
    assert result["verdict"] in ("Admitted", real["verdict"])
    assert result["numaMap"] is None
    for name, pins in (verdict_view(result)["pins"] or {}).items() if real["verdict"] == "Admitted" else ():
        assert pins.items() <= real["containers"][name].items()
