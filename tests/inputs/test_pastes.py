"""Input that was pasted, cut short, or printed for people."""

import json
import random
import re
import textwrap

import pytest
import yaml

from kubeallot import read_changes
from kubeallot.api.errors import InputError
from kubeallot.checkpoint.formats import encode_as
from kubeallot.checkpoint.states import CpuState
from kubeallot.checkpoint.wire import Format
from kubeallot.inputs.formats import pastes
from kubeallot.inputs.nodes.node_folder import read_node_folder
from tests.inputs.objects import listed, node, pod, read, running, write

NODES, PODS = listed(node("n1")), listed(running("a"), running("b", "batch"))
PROMPTS = [
    "me@n1:~$ ",
    "root@n1:/var/lib/kubelet# ",
    "[core@ip-10-0-1-2 ~]$ ",
    "(venv) me@laptop:~/work$ ",
    "me@laptop work % ",
    "sh-5.1# ",
    "n1:~ # ",
    "MacBook-Pro:work me$ ",
    "me@laptop ~/work (main)> ",
    "me@cloudshell:~ (shop-1234)$ ",
    "me@PC MINGW64 ~/work (main)\n$ ",
    "PS C:\\Users\\me> ",
    "$ ",
    "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT} ",
]
PASTES = [
    *(lambda text, prompt=prompt: f"{prompt}cat \\\n  file\n{text}\n{prompt}\n" for prompt in PROMPTS),
    lambda text: f"Here it is, as asked:\n\n```text\n$ cat file\n{text}\n```\nAny idea: why?\n",
    lambda text: "1. I get:\n" + textwrap.indent(f"```\n{text}\n```\n", "   "),
    lambda text: textwrap.indent(f"```\n{text}\n```\n", "> "),
    lambda text: f"$ oc debug node/n1\nStarting pod/n1-debug ...\n{text}\n\nRemoving debug pod ...\n",
    lambda text: f"~~~\n{text}\n~~~",
    lambda text: f"```\n{text}\n",
]


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("form", [json.dumps, yaml.safe_dump])
def test_two_pasted_dumps(tmp_path, paste, form):
    text = f"{paste(form(NODES))}\n{paste(form(PODS))}"
    assert read(tmp_path, text) == read(tmp_path, [NODES, PODS])


def test_a_dump_too_large_for_a_paste_may_still_have_prompts_around_it(tmp_path, monkeypatch):
    monkeypatch.setattr(pastes, "_LARGEST_PASTE", 100)
    assert read(tmp_path, PASTES[0](json.dumps(PODS))) == read(tmp_path, PODS)


@pytest.mark.parametrize(
    "paste",
    [
        *PASTES,
        lambda text: f"me@n1:~$ cat file\n{text}" + "me@n1:~$ " * ("{" in text),
        lambda text: f"[root@n1 ~]# cat file\n{text}[root@n1 ~]# ",
        lambda text: f"# cat file\n{text}\n# ",
    ],
)
def test_pasted_node_files_and_reports(tmp_path, paste):
    state = CpuState("static", frozenset({0, 1}), {})
    scan = {
        "object": {"kind": "Job", "name": "a", "container": "app"},
        "recommended": {"requests": {"cpu": 1}},
    }
    write(tmp_path / "n1/cpu_manager_state", paste(encode_as(state, Format.BASIC).decode()))
    write(tmp_path / "n1/lscpu.txt", paste("# CPU,Core,Socket,Node\n0,0,0,0\n1,1,0,0"))
    write(tmp_path / "n1/config.yaml", paste("maxPods: 7"))
    files = read_node_folder(str(tmp_path / "n1")).files
    assert (files.states, len(files.machine.cpus), files.config.max_pods) == ((state,), 2, 7)
    [change] = read_changes(write(tmp_path / "krr", paste(json.dumps({"scans": [scan]}))))
    assert change.target.name == "a"


def test_a_script_inside_an_object_is_left_alone(tmp_path):
    script = "```\nme@n1:~$ ls\n${A}me@n1:~$ ls\n```\n"
    item = running("a", annotations={"notes": script})
    for text in (json.dumps(item) + "// edited", yaml.safe_dump(item, default_style="|")):
        assert read(tmp_path, text).pods["shop/a"].metadata.annotations == {"notes": script}


def dumped(name):
    status = {"phase": "Running", "qosClass": "Burstable"}
    return running(name, creationTimestamp="2026-01-01T00:00:00Z", resourceVersion="7") | {"status": status}


@pytest.mark.parametrize(
    "dump",
    [
        yaml.safe_dump_all,
        lambda items: "kind: PodList\napiVersion: v1\n" + yaml.safe_dump({"items": items}),
        yaml.safe_dump,
    ],
    ids=["documents", "a list with its kind first", "an array"],
)
def test_a_cut_inside_an_object_is_noticed_where_no_kind_comes_last(tmp_path, dump):
    text = dump([dumped("a"), dumped("b")])
    assert len(read(tmp_path, text).pods) == len(read(tmp_path, text.rstrip()).pods) == 2
    for cut in range(text.rindex("apiVersion") + 1, len(text.rstrip())):
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path, text[:cut])


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize("last", [pod("new", node=None), node("n2", resourceVersion="7") | {"status": {}}])
def test_a_manifest_or_a_joining_node_after_a_dump_is_no_cut(tmp_path, last, ending):
    text = yaml.safe_dump_all([node("n1"), dumped("a"), last]).rstrip() + ending
    assert "shop/a" in read(tmp_path, text).pods


def test_no_cut_of_a_yaml_list_passes(tmp_path):
    text = yaml.safe_dump(listed(node("n1"), running("a"), running("b")))
    start, end = text.index("items:") + len("items:"), text.index("\nkind: List") + len("\nkind: List")
    for cut in (*random.Random(0).sample(range(start, end), 80), *range(end - 12, end)):
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path, text[:cut])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "Name:       n1\nRoles:      <none>\nLabels:     a=b\n            c=d\n",
            "describe.*get nodes,pods -A",
        ),
        (
            "$ k describe vpa\nName:    a\nNamespace:  b\nLabels:   <none>\nKind:   VerticalPodAutoscaler\n",
            "get vpa",
        ),
        (
            "NAMESPACE   NAME    READY   STATUS\nshop        web-0   1/1     Running\n",
            "kubectl's tables.*-o json",
        ),
    ],
)
def test_output_for_people_is_refused_with_the_command_to_run(tmp_path, text, words):
    for take in (lambda: read(tmp_path, text), lambda: read_changes(write(tmp_path / "a.txt", text))):
        with pytest.raises(InputError, match=words):
            take()


def test_text_that_is_not_searched_for_prompts_holds_none():
    chance = random.Random(1)
    starts = ["", " ", "#", "{", "}", "- ", "---", "--- ", "kind:", "kind: ", "C:", "host:", "(venv) "]
    rests = ["", "$ ls", "a@b:~$ ls", "~ # ls", "\\> ls", "kubectl get pods", "sh-5.1# ls", "x me$ ls"]
    skipped = 0
    for _ in range(2000):
        text = "\n".join(chance.choice(starts) + chance.choice(rests) for _ in range(2)).encode()
        if not pastes._UNLIKE_DATA.search(text):
            skipped += 1
            assert not re.search(pastes._COMMAND_LINE, text), text
    assert 100 < skipped < 1900
