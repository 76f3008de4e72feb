"""A plan's steps as a POSIX shell script."""

import json
import shlex
from collections.abc import Iterator, Sequence

from kubeallot.answers.words import counted, listing
from kubeallot.questions.plan.results import ROLLOUT_NOTE, Plan, Step
from kubeallot.report.text import printable

# Each of these templates prints what is still missing, and nothing once the wait is over.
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
_UNREADY = (
    '{{range .status.conditions}}{{if and (eq .type "Ready") (ne .status "True")}}not Ready {{end}}{{end}}'
)
_NOT_RESTARTED = (
    "{{range .status.%s}}{{if and (eq .name %s) (lt .restartCount %d)}}not restarted {{end}}{{end}}"
)
_NO_DISRUPTION = """\
{{- range .items}}{{if and .status.observedGeneration (not .status.disruptionsAllowed)}}
  {{- .metadata.name}} allows no disruption{{end}}{{end}}"""

_WAIT = """\
# Usage: wait_until TEMPLATE SECONDS OBJECT FLAGS...
# Waits until the template has printed nothing for the object for that many seconds in a row.
wait_until() {
  template=$1 needed=$2 tries=0 quiet=0
  shift 2
  while state=$(kubectl get "$@" --output=go-template="$template") || exit; do
    if [ -n "$state" ]; then
      quiet=0
      [ $((tries += 1)) -le %d ] || { printf '%%s did not settle: %%s\\n' "$1" "$state" >&2; exit 1; }
    elif [ $((quiet += 1)) -gt "$needed" ]; then
      return 0
    fi
    sleep 1
  done
}

# Waits until a pod's resize shows in its status.
wait_for() { wait_until "$unsettled" 0 "$@"; }"""
_RETRY = """\
# The quota controller counts a shrink a moment after it shows in status.
retry() {
  for pause in 1 2 4 8; do "$@" && return; sleep "$pause"; done
  "$@"
}"""
_STILL_DOWN = """\
# A pod that was not Ready is restarted without waiting for other pods, so it must not have recovered.
still_down() {
  ready='{{range .status.conditions}}{{if eq .type "Ready"}}{{.status}}{{end}}{{end}}'
  if [ "$(kubectl get "$@" --output=go-template="$ready")" = True ]; then
    printf '%s has become Ready, so its restart is now a disruption. Make a new plan.\\n' "$1" >&2
    exit 1
  fi
}"""
# Command substitution drops trailing newlines, so this one is made with a dot after it.
_NEWLINE = "newline=$(printf '\\n.'); newline=${newline%.}"


def plan_script(plan: Plan, *, seconds: int, kubectl_flags: Sequence[str] = ()) -> str:
    """`seconds` bounds each wait. Steps that are not to be sent follow as comments."""
    sent = [step for step in plan.steps if step.send]
    commands = list(_commands(sent))
    blocks = [f"#!/bin/sh\n# {ROLLOUT_NOTE}\nset -eu"]
    blocks += [_NEWLINE] * any("\n" in each for each in (*commands, *kubectl_flags))
    if kubectl_flags:
        blocks.append(f'kubectl() {{ command kubectl {_escaped(shlex.join(kubectl_flags))} "$@"; }}')
    if sent:
        templates = {"unsettled": _UNSETTLED % "\n".join(_UNALLOCATED % names for names in _LISTS)}
        if any(step.ready_seconds is not None for step in sent):
            templates |= {"unready": _UNREADY, "no_disruption": _NO_DISRUPTION}
        blocks += [
            "\n".join(f"{name}={shlex.quote(text)}" for name, text in templates.items()),
            _WAIT % seconds,
        ]
        blocks += [_RETRY] * any(step.needs_freed_quota for step in sent)
        blocks += [_STILL_DOWN] * any(step.restarts and step.ready_seconds is None for step in sent)
        blocks.append("\n".join(map(_escaped, commands)))
    if comments := list(_comments(plan)):
        blocks.append("\n".join(f"# {printable(line)}" for line in comments))
    if held_back := plan.summary.held_back:
        blocks.append(f"echo 'Disruption budgets held back {counted(held_back, 'resize')}.' >&2\nexit 1")
    return "\n\n".join(blocks) + "\n"


def script_warnings(plan: Plan) -> Iterator[str]:
    """A script is mostly redirected to a file, so its reader is told what its last comments are about."""
    held_back = [f"{each.namespace}/{each.pod}" for each in plan.results if each.held_back]
    if held_back:
        yield f"Disruption budgets hold back {listing(held_back, 3)}. The end of the script says why."
    if hpas := list(dict.fromkeys(f"{each.namespace}/{each.name}" for each in plan.hpas)):
        yield (
            f"The new requests change what {counted(len(hpas), 'HorizontalPodAutoscaler')} will do: "
            f"{listing(hpas, 3)}. The end of the script says how."
        )
    if victims := [name for each in plan.pending_pods for name in each.preempts]:
        yield f"Pending pods preempt {listing(victims, 3)}. The end of the script says why."


def _comments(plan: Plan) -> Iterator[str]:
    held_back = {result.steps[-1]: result.held_back for result in plan.results if result.held_back}
    for step in plan.steps:
        if step.number in held_back:
            yield held_back[step.number]
            yield f"Held back: {step.command}"
        elif not step.send:
            yield f"Left out ({step.verdict}): {step.command}"
    yield from (f"Skipped {each.origin}, {each.target}: {each.reason}" for each in plan.skipped)
    yield from (each.explanation for each in plan.hpas)
    for each in plan.pending_pods:
        name = f"The Pending pod {each.namespace}/{each.pod}"
        outcome = f"{name} starts on {each.node}." if each.node else f"{name} does not start."
        if each.preempts:
            yield f"{outcome} {each.explanation}"
        elif each.node:
            yield outcome


def _commands(steps: Sequence[Step]) -> Iterator[str]:
    """Each step is waited for once: before the first that needs it, or else at the end."""
    open_steps: dict[int, Step] = {}
    for step in steps:
        for number in step.after:
            if number in open_steps:
                yield from _waits(open_steps.pop(number))
        for budget in step.budgets:
            place = ["pdb", f"--namespace={step.namespace}", f"--field-selector=metadata.name={budget}"]
            yield f'wait_until "$no_disruption" 0 {shlex.join(place)}'
        if step.restarts and step.ready_seconds is None:
            yield f"still_down {_place(step)}"
        yield f"retry {step.command}" if step.needs_freed_quota else step.command
        open_steps[step.number] = step
    for step in open_steps.values():
        yield from _waits(step)


def _place(step: Step) -> str:
    return shlex.join([f"pod/{step.pod}", f"--namespace={step.namespace}"])


def _waits(step: Step) -> Iterator[str]:
    place = _place(step)
    yield f"wait_for {place}"
    if step.ready_seconds is not None:
        # Until the restart shows, the Ready condition is still that of the old container.
        restarted = "".join(
            _NOT_RESTARTED % (statuses, json.dumps(name), count)
            for name, count in step.restarts.items()
            for statuses, _ in _LISTS
        )
        yield f'wait_until "$unready"{shlex.quote(restarted)} {step.ready_seconds} {place}'


def _escaped(command: str) -> str:
    """Have the shell produce each character that a terminal would obey. All of them are in single quotes."""
    if command.isprintable():
        return command

    def spelled(character: str) -> str:
        if character == "\n":
            return "'\"$newline\"'"
        octal = "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass"))
        return f"'\"$(printf '{octal}')\"'"

    return "".join(each if each.isprintable() else spelled(each) for each in command)
