"""A command that an answer prints refers to the cluster that was asked about."""

import re
import shlex

import pytest

from tests.command_line import kubeallot
from tests.report.pages import INCIDENT, QUESTIONS, ROOT, SHOP, Parsed, html_of

CONTEXT = "--context", "it's staging"
WITH_COMMANDS = {
    "why": QUESTIONS["why"],
    "status": QUESTIONS["status-resizes"],
    "plan": QUESTIONS["plan-vpa"],
    "fit": ("fit", "pg-0", "-n", "shop", *INCIDENT),
    "drain": ("drain", "node-a", "-f", ROOT / "examples/tutorial/cluster"),
    "resize": ("resize", "web-0", "-n", "shop", "--cpu", 2, *SHOP),
}


def kubectl_calls(text):
    """Return the arguments of kubectl in each line that is a command."""
    lines = map(shlex.split, re.findall(r"^(?: {16})?((?:kubectl|printf) .*)", text, flags=re.MULTILINE))
    return [words[words.index("kubectl") + 1 :] for words in lines]


@pytest.mark.parametrize("name", WITH_COMMANDS)
def test_kubectl_commands_name_the_context(name):
    question = WITH_COMMANDS[name]
    forms = [lambda *flags: kubeallot(*question, *flags).out]
    if name != "resize":
        forms.append(lambda *flags: Parsed(html_of(*question, *flags)).text())
    for shown in forms:
        plain = kubectl_calls(shown())
        assert plain
        assert kubectl_calls(shown(*CONTEXT)) == [["=".join(CONTEXT), *each] for each in plain]


def test_json_does_not_depend_on_the_context():
    question = *QUESTIONS["why"], "-o", "json"
    assert kubeallot(*question, *CONTEXT).out == kubeallot(*question).out


def test_a_next_step_reads_the_same_snapshot():
    (command,) = re.findall(r"^ +kubeallot (fit .*)", kubeallot(*QUESTIONS["why"]).out, flags=re.MULTILINE)
    run = kubeallot(*shlex.split(command))
    assert (run.err, "gpu-a" in run.out) == ("", True)
