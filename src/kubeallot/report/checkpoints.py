"""The answers of `checkpoint verify` and `checkpoint repair`, as text and as plain values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kubeallot.questions.checkpoint.diagnosis import Diagnosis, FileDiagnosis, StartVerdict
from kubeallot.questions.checkpoint.findings import CheckpointFinding, Loss
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.repair import FileRepair, Repair
from kubeallot.report.checkpoint_contents import file_heading, holder_fields
from kubeallot.report.text import paragraph, printable

_VERDICTS = {
    StartVerdict.STARTS: "The kubelet would start.",
    StartVerdict.STARTS_WRONG: "The kubelet would start, but with a wrong state.",
    StartVerdict.UNKNOWN: "It cannot be told whether the kubelet would start.",
    StartVerdict.WONT_START: "The kubelet would not start.",
}


def diagnosis_plain(diagnosis: Diagnosis) -> dict[str, Any]:
    files = [
        file_heading(each.file, each.inspection) | {"findings": each.findings} for each in diagnosis.files
    ]
    return _plain(diagnosis, files)


def diagnosis_text(diagnosis: Diagnosis, *, wide: bool) -> str:
    lines = [line for file in diagnosis.files for line in _file_lines(file, wide)]
    return "\n".join([*lines, *_closing_lines(diagnosis, wide), _VERDICTS[diagnosis.verdict]])


def repair_plain(repair: Repair, backups: Mapping[str, str]) -> dict[str, Any]:
    """`backups` has a path for each file that was written."""
    known = repair.before.known
    files = [
        file_heading(each.diagnosis.file, each.diagnosis.inspection)
        | {
            "outcome": _outcome(each, backups),
            "findings": each.diagnosis.findings,
            "changes": each.changes,
            "lost": [
                holder_fields(known, loss.pod_uid, loss.container)
                | {"held": loss.held, "reason": loss.reason}
                for loss in each.losses
            ],
            "obstacle": each.obstacle,
            "backup": backups.get(each.result.path),
        }
        for each in repair.files
    ]
    return {"verdictBefore": repair.before.verdict} | _plain(repair.after, files)


def repair_text(repair: Repair, backups: Mapping[str, str], *, wide: bool) -> str:
    lines: list[str] = []
    for each in repair.files:
        lines += _file_lines(each.diagnosis, wide)
        lines += [paragraph(change, "  change:  ") for change in each.changes]
        lines += [paragraph(_loss(loss, repair.before.known), "  lost:    ") for loss in each.losses]
        if each.obstacle:
            lines.append(paragraph(f"not repaired: {each.obstacle}", "  blocked: "))
        if backup := backups.get(each.result.path):
            lines.append(f"  written: the old file is {printable(backup)}")
    lines += _closing_lines(repair.after, wide)
    verdict = _VERDICTS[repair.after.verdict]
    if not backups and any(each.data is not None for each in repair.files):
        verdict = f"Nothing was written; --write does it. After that, {verdict[0].lower()}{verdict[1:]}"
    return "\n".join([*lines, verdict])


def _plain(diagnosis: Diagnosis, files: list[dict[str, Any]]) -> dict[str, Any]:
    known = diagnosis.known
    return {
        "verdict": diagnosis.verdict,
        "node": known.node,
        "release": str(known.release) if known.knows_release else None,
        "files": files,
        "findings": diagnosis.findings,
        "assumptions": diagnosis.assumptions,
    }


def _outcome(repair: FileRepair, backups: Mapping[str, str]) -> str:
    if repair.data is None:
        return "Blocked" if repair.obstacle else "Sound"
    return "Written" if repair.result.path in backups else "Planned"


def _file_lines(diagnosis: FileDiagnosis, wide: bool) -> Iterator[str]:
    yield f"{printable(diagnosis.file.path)}: {'faulty' if diagnosis.has_faults else 'sound'}"
    yield from _finding_lines(diagnosis.findings, wide)


def _finding_lines(findings: Iterable[CheckpointFinding], wide: bool) -> Iterator[str]:
    for finding in findings:
        yield paragraph(finding.message, f"  {finding.severity.lower() + ':':9}")
        if finding.usual_cause:
            yield paragraph(f"usual cause: {finding.usual_cause}", " " * 11)
        if finding.kubelet_message and (wide or not finding.is_fault):
            yield paragraph(f"the kubelet says: {finding.kubelet_message}", " " * 11)


def _closing_lines(diagnosis: Diagnosis, wide: bool) -> Iterator[str]:
    if diagnosis.findings:
        yield "the node:"
        yield from _finding_lines(diagnosis.findings, wide)
    yield ""
    for assumption in diagnosis.assumptions:
        yield paragraph(assumption, "assumed: ")


def _loss(loss: Loss, known: NodeContext) -> str:
    if not loss.pod_uid:
        return loss.reason
    gone = ", which is gone" * known.is_gone(loss.pod_uid)
    held = f", {loss.held}" * bool(loss.held)
    return f"{known.name(loss.pod_uid, loss.container)}{gone}{held}: {loss.reason}"
