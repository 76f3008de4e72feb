"""A plan's steps as a POSIX shell script."""

import shlex
from collections.abc import Iterator, Sequence

from kubeallot.questions.plan.results import ROLLOUT_NOTE, Plan, Step
from kubeallot.report.text import printable

# It prints nothing once the kubelet has seen the spec, has allocated it, and has no resize under way.
_UNSETTLED = """\
{{- range .status.conditions}}{{if eq .type "PodResizePending" "PodResizeInProgress"}}
    {{- .type}} {{with .message}}{{.}} {{end}}{{end}}{{end}}
  {{- with .status.observedGeneration}}{{if lt . $.metadata.generation}}unseen {{end}}{{end}}
%s"""
_UNALLOCATED = """\
  {{- range $status := .status.%s}}{{range $.spec.%s}}
    {{- if and (eq .name $status.name) $status.allocatedResources $status.state.running}}
    {{- if ne (print .resources.requests) (print $status.allocatedResources)}}unallocated {{end}}{{end}}
  {{- end}}{{end}}"""
_LISTS = (("containerStatuses", "containers"), ("initContainerStatuses", "initContainers"))

_WAIT = """\
# Waits until a pod's resize shows in its status.
wait_for() {
  tries=0
  while state=$(kubectl get "$@" --output=go-template="$unsettled") || exit; [ -n "$state" ]; do
    [ $((tries += 1)) -le %d ] || { printf '%%s did not settle: %%s\\n' "$1" "$state" >&2; exit 1; }
    sleep 1
  done
}"""
_RETRY = """\
# The quota controller books a shrink a moment after it shows in status.
retry() {
  for pause in 1 2 4 8; do "$@" && return; sleep "$pause"; done
  "$@"
}"""


def plan_script(plan: Plan, *, seconds: int, kubectl_flags: Sequence[str] = ()) -> str:
    """`seconds` bounds each wait. Steps that are not to be sent follow as comments."""
    sent = [step for step in plan.steps if step.send]
    unsettled = _UNSETTLED % "\n".join(_UNALLOCATED % names for names in _LISTS)
    blocks = [f"#!/bin/sh\n# {ROLLOUT_NOTE}\nset -eu"]
    if kubectl_flags:
        blocks.append(f'kubectl() {{ command kubectl {shlex.join(kubectl_flags)} "$@"; }}')
    if sent:
        blocks += [f"unsettled={shlex.quote(unsettled)}", _WAIT % seconds]
        blocks += [_RETRY] * any(step.needs_freed_quota for step in sent)
        blocks.append("\n".join(_commands(sent)))
    left_out = [
        *(f"Left out ({step.verdict}): {step.command}" for step in plan.steps if not step.send),
        *(f"Skipped {each.origin}, {each.target}: {each.reason}" for each in plan.skipped),
    ]
    if left_out:
        blocks.append("\n".join(f"# {printable(line)}" for line in left_out))
    return "\n\n".join(blocks) + "\n"


def _commands(steps: Sequence[Step]) -> Iterator[str]:
    """Each step is waited for once: before the first that needs it, or else at the end."""
    open_steps: dict[int, Step] = {}
    for step in steps:
        yield from (_wait(open_steps.pop(number)) for number in step.after if number in open_steps)
        yield f"retry {step.command}" if step.needs_freed_quota else step.command
        open_steps[step.number] = step
    yield from map(_wait, open_steps.values())


def _wait(step: Step) -> str:
    return shlex.join(["wait_for", f"pod/{step.pod}", f"--namespace={step.namespace}"])
