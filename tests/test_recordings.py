"""The engine against what the real kubelet and API server did."""

import kubeallot as library
from tests.command_line import kubeallot
from tests.recorded import cases_of_every_release, write_files
from tests.recorded_views import replay_view, verdict_view


@cases_of_every_release("resize", "topology", "events")
def test_a_replay_gives_the_recorded_timeline(case):
    got, want = (
        replay_view(library.replay(case["scenario"], version=case["release"])),
        replay_view(case["recorded"]),
    )
    assert got["allocatable"] == want["allocatable"]
    for number, (step, recorded) in enumerate(zip(got["steps"], want["steps"], strict=True)):
        assert step == recorded, f"step {number}: {case['scenario']['steps'][number]}"


@cases_of_every_release("snapshots-resize")
def test_a_question_on_a_real_dump_gets_the_recorded_answer(case, tmp_path, monkeypatch):
    write_files(case["files"], tmp_path)
    monkeypatch.chdir(tmp_path)
    run = kubeallot(*case["arguments"], "-o", "json")
    assert verdict_view(run.result) == verdict_view(case["expected"])
    assert run.status == (case["expected"]["verdict"] not in ("Accepted", "Unchanged", "Admitted"))


@cases_of_every_release("snapshots-resize")
def test_pod_status_alone_gives_the_same_answer_as_checkpoints(case, tmp_path, monkeypatch):
    write_files({name: text for name, text in case["files"].items() if not name.endswith("_state")}, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert verdict_view(kubeallot(*case["arguments"], "-o", "json").result) == verdict_view(case["expected"])
