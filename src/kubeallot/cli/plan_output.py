"""Writes a plan in the form that was asked for."""

import sys
from collections.abc import Sequence

import msgspec

from kubeallot.cli.output import HTML, STRUCTURED, write_html, write_text
from kubeallot.cli.streaming import in_batches, write_fields
from kubeallot.questions.plan.results import Applied, Emitted, Plan
from kubeallot.report.plan import applied_text, emitted_text, plan_text
from kubeallot.report.plan_script import plan_script
from kubeallot.simulation.cluster import Cluster


class PlanOutput(msgspec.Struct):
    plan: Plan
    cluster: Cluster
    form: str
    emitted: Emitted | None

    @property
    def goes_through(self) -> bool:
        stalls = self.emitted and any(each.explanation for each in self.emitted.patches)
        return self.plan.goes_through and not stalls

    @property
    def text(self) -> str:
        text = plan_text(self.plan, wide=self.form == "wide")
        return f"{text}\n\n{emitted_text(self.emitted)}" if self.emitted else text

    def write(self) -> None:
        if self.form in STRUCTURED:
            self._write_fields()
        elif self.form == HTML:
            self._tell_of_component()
            self._write_page(())
        else:
            write_text(self.text)

    def write_script(self, seconds: int, kubectl_flags: Sequence[str]) -> None:
        script = plan_script(self.plan, seconds=seconds, kubectl_flags=kubectl_flags)
        if self.form in STRUCTURED:
            self._write_fields(script=script)
        else:
            self._tell_of_component()
            write_text(script)

    def write_applied(self, applied: Sequence[Applied], undo_file: str | None) -> None:
        if self.form in STRUCTURED:
            self._write_fields(applied=applied, undoFile=undo_file)
        elif self.form == HTML:
            self._write_page(applied)
        else:
            write_text(applied_text(applied))

    def _tell_of_component(self) -> None:
        if self.emitted:
            print(emitted_text(self.emitted), file=sys.stderr)

    def _write_fields(self, **more: object) -> None:
        fields = {
            each.encode_name: getattr(self.plan, each.name) for each in msgspec.structs.fields(self.plan)
        }
        fields |= ({"emitted": self.emitted} if self.emitted else {}) | more
        write_fields(((name, in_batches(value)) for name, value in fields.items()), self.form)

    def _write_page(self, applied: Sequence[Applied]) -> None:
        from kubeallot.questions.plan.maps import mapped_nodes
        from kubeallot.report.html.plan import plan_page

        write_html(plan_page(self.plan, mapped_nodes(self.cluster, self.plan), applied))
