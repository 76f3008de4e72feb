"""The table of a plan's steps, with how each ended if the plan was applied."""

from collections.abc import Iterator, Mapping, Sequence

from kubeallot.answers.words import listing
from kubeallot.questions.plan.results import ROLLOUT_NOTE, Applied, Ending, Step
from kubeallot.report.html.model import Amount, Badge, Link, Note, Part, Row, Table, Tone
from kubeallot.report.html.plan_pods import PODS
from kubeallot.report.html.results import verdict_badge
from kubeallot.report.plan_summaries import step_end, what_differs

STEPS = "steps"


def ending_tone(ending: Ending) -> Tone:
    return {Ending.DONE: Tone.GOOD, Ending.DIFFERENT: Tone.BAD}.get(ending, Tone.WAIT)


def step_note(step: Step) -> Note:
    return Note(f"Step {step.number}", " ".join(_cautions(step)), commands=(step.command,))


def _cautions(step: Step) -> Iterator[str]:
    if not step.send and step.verdict.is_yes:
        yield "`--apply` and `--script` do not send this step, since it is not safe."
    elif not step.send:
        yield f"This is no remedy: it would end {step.verdict}, so `--apply` and `--script` do not send it."
    if step.after:
        awaited = listing(map(str, step.after), most=len(step.after))
        yield f"It waits for step{'s' * (len(step.after) > 1)} {awaited}."
    if step.needs_freed_quota:
        yield "It needs the quota that an earlier step frees."
    if step.send and step.budgets:
        yield f"It is sent only when {listing(step.budgets)} would allow a disruption."


def steps_table(steps: Sequence[Step], commands: Mapping[int, Note], applied: Sequence[Applied]) -> Table:
    endings = {each.step: each for each in applied}
    return Table(
        id=STEPS,
        title="Steps",
        noun="step",
        lead=f"They are in the order of sending. {ROLLOUT_NOTE}",
        columns=["Step", "Pod", "Node", "Part", "Waits for", "Then", "Predicted", "Ending"],
        rows=[_row(step, commands[step.number], endings.get(step.number)) for step in steps],
    )


def _row(step: Step, command: Note, applied: Applied | None) -> Row:
    pod = f"{step.namespace}/{step.pod}"
    cells: list[Part] = [
        Amount(str(step.number), step.number),
        Link(pod, PODS, pod),
        step.node,
        step.part + ", left out" * (not step.send),
        listing(map(str, step.after)),
        step_end(step),
        verdict_badge(step.verdict),
        Badge(applied.ending.value, ending_tone(applied.ending)) if applied else "",
    ]
    row = Row(cells, [command], ["To send" if step.send else "Left out"], step.namespace)
    if applied:
        row.tags.append(applied.ending.value)
        if seen := what_differs(applied):
            row.details.insert(0, Note("In the cluster", seen))
    return row
