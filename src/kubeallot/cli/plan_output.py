"""Writes a plan in the form that was asked for."""

import shlex
import sys
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kubeallot.cli.options import Source
from kubeallot.cli.output import HTML, STRUCTURED, warn, write_text
from kubeallot.cli.printed_commands import input_flags, kubectl_flags, with_cluster_flags
from kubeallot.cli.streaming import in_batches, write_fields
from kubeallot.inputs.snapshots.files import collector_paused
from kubeallot.questions.plan.results import Applied, Emitted, Plan
from kubeallot.report.plan import applied_text, emitted_text, plan_text
from kubeallot.report.plan_script import plan_script, script_warnings
from kubeallot.simulation.cluster import Cluster


class PlanOutput(msgspec.Struct):
    plan: Plan
    cluster: Cluster
    form: str
    emitted: Emitted | None
    source: Source
    # Where the changes came from, for the page to say.
    origins: Sequence[str]
    ignores_budgets: bool = False

    @property
    def goes_through(self) -> bool:
        stalls = self.emitted and any(each.rollout == "Stalls" for each in self.emitted.patches)
        return self.plan.goes_through and not stalls

    @property
    def text(self) -> str:
        text = plan_text(self._plan_for_people(), wide=self.form == "wide")
        return f"{text}\n\n{emitted_text(self.emitted)}" if self.emitted else text

    def write(self) -> None:
        if self.form in STRUCTURED:
            self._write_fields()
        elif self.form == HTML:
            self._tell_of_component()
            self._write_page((), None)
        else:
            write_text(self.text)

    def write_script(self, seconds: int) -> None:
        script = plan_script(self.plan, seconds=seconds, kubectl_flags=kubectl_flags(self.source))
        if self.form in STRUCTURED:
            self._write_fields(script=script)
        else:
            self._tell_of_component()
            warn(*script_warnings(self.plan))
            write_text(script)

    def write_applied(self, applied: Sequence[Applied], undo_file: str | None) -> None:
        if self.form in STRUCTURED:
            self._write_fields(applied=applied, undoFile=undo_file)
        elif self.form == HTML:
            self._write_page(applied, undo_file)
        else:
            write_text(applied_text(applied))

    def undo_command(self, file: str) -> str:
        """The undo reads the live cluster, and must not be held back by a budget that the plan ignored."""
        flags = [*input_flags(replace(self.source, files=())), *["--ignore-budgets"] * self.ignores_budgets]
        return shlex.join(
            ["kubeallot", "plan", f"./{file}" if file.startswith("-") else file, "--apply", *flags]
        )

    def _plan_for_people(self) -> Plan:
        # A plan has only kubectl commands, and a large one is slow to copy.
        return with_cluster_flags(self.plan, self.source) if kubectl_flags(self.source) else self.plan

    def _tell_of_component(self) -> None:
        if self.emitted:
            print(emitted_text(self.emitted), file=sys.stderr)

    def _write_fields(self, **more: object) -> None:
        fields = {
            each.encode_name: getattr(self.plan, each.name) for each in msgspec.structs.fields(self.plan)
        }
        fields |= ({"emitted": self.emitted} if self.emitted else {}) | more
        write_fields(((name, in_batches(value)) for name, value in fields.items()), self.form)

    def _write_page(self, applied: Sequence[Applied], undo_file: str | None) -> None:
        from kubeallot.cli.page import write_page
        from kubeallot.questions.plan.maps import mapped_nodes
        from kubeallot.report.html.plan import plan_page

        source, mapped = self.source, mapped_nodes(self.cluster, self.plan)
        with collector_paused():
            page = plan_page(
                self._plan_for_people(),
                mapped,
                applied,
                undo_command=self.undo_command(undo_file) if undo_file else "",
                emitted=self.emitted,
                input_flags=input_flags(source),
            )
        asked = {"Changes": ", ".join(self.origins), "Namespace": source.namespace}
        if applied and source.files:
            asked["Applied to"] = f"context {source.context}" if source.context else source.kubeconfig
        write_page(page, source, self.cluster, asked)
