"""Truncated and mutated files give a clear answer, never a traceback, and a repair never leaves a fault."""

import json
import random

import pytest
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.inspection import Flaw
from kubeallot.checkpoint.states import KINDS, CpuState, MemoryState
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.checkpoint.wire import Format
from kubeallot.inputs.checkpoints.node_context import Given, read_node_context
from kubeallot.questions.checkpoint.node_context import StateFile
from kubeallot.questions.checkpoint.repair import plan_repair
from kubeallot.report.checkpoint_contents import contents_plain, contents_text
from kubeallot.report.checkpoints import repair_text
from kubeallot.topology.managers import ResourceManagers
from tests.checkpoint.node import sound
from tests.checkpoint.real_files import each_kind
from tests.command_line import kubeallot

ROUNDS = 300
ODD_VALUES = [
    None,
    True,
    0,
    1,
    7,
    -1,
    1.5,
    2**64,
    10**400,
    "",
    "x",
    "0-15",
    "3-1",
    "0-99999999",
    "-1Gi",
    "1e999",
]
ODD_VALUES += [[], [0, 0], [0, 1], [-1], [None], [[]], {}, {"": {}}, {"a": None}, "\ud800", "none", "None"]
ODD_BYTES = [
    b"\0",
    b'"',
    b"\\",
    b"{",
    b"}",
    b"[",
    b",",
    b"\xff",
    b"NaN",
    b"[" * 3000,
    b'{"a":' * 1200,
    b"9" * 5000,
]


def mutated_bytes(data, rng):
    start = rng.randrange(len(data))
    end = start + rng.choice([0, 1, 1, 5, 60])
    filler = rng.choice([b"", rng.randbytes(1), b"%d" % rng.randrange(10), data[start:end] * 2, *ODD_BYTES])
    return rng.choice([data[:start], data[:start] + filler + data[end:], data[:start] + filler + data[end:]])


def mutated_value(value, rng):
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(mutated_value(json.loads(value), rng))
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated_value(value[key], rng)
    return value


def mutants(kind, count):
    rng = random.Random(kind.file_name)
    for _ in range(count):
        data = encode_as(sound(kind), rng.choice([Format.BASIC, Format.BASIC, Format.EXTENDED]))
        if rng.random() < 0.5:
            yield mutated_bytes(data, rng)
        else:
            plain = mutated_value(json.loads(data), rng)
            # No checksum to check lets a mutant through to the checks of its content.
            waived = {"checksum": 0} if isinstance(plain, dict) and rng.random() < 0.3 else None
            yield json.dumps(plain | waived if waived else plain).encode()


@each_kind
def test_the_strict_reader_gives_a_state_or_says_why_not(kind):
    refused = 0
    for data in mutants(kind, ROUNDS):
        try:
            assert isinstance(decode_state(data, kind), kind)
        except InputError as error:
            assert error.problem
            refused += 1
    assert refused > ROUNDS / 2


@each_kind
def test_a_repair_is_declined_or_gives_a_file_that_the_engine_starts_on(node, kind):
    _, pods, _, facts = map(str, node.inputs())
    informed, _ = read_node_context(str(node.folder), [], Given(snapshots=[pods], node_files=[facts]))
    others = [
        StateFile(each.file_name, each, node.path(each).read_bytes()) for each in KINDS if each is not kind
    ]
    less = [{}, {"config": None}, {"machine": None}, {"config": None, "machine": None, "pods": None}]
    repaired = 0
    for number, data in enumerate(mutants(kind, ROUNDS)):
        known = replace(informed, knows_release=number % 3 == 0, **less[number % 4])
        plan = plan_repair([StateFile("mutant", kind, data), *others[: 4 * (number % 8 == 0)]], known)
        repair = plan.files[0]
        shown = contents_plain(repair.diagnosis.file, repair.diagnosis.inspection, known)
        assert contents_text([shown], wide=True).encode() and repair_text(plan, {}, wide=True).encode()
        assert repair.diagnosis.has_faults == bool(repair.data or repair.obstacle)
        assert not repair.obstacle.startswith("a fault would remain"), data
        if repair.data and Flaw.OLDER_FORMAT not in repair.diagnosis.inspection.flaws:
            repaired += 1
            state = decode_state(repair.data, kind)
            if known.config and known.machine and kind in (CpuState, MemoryState):
                ResourceManagers(known.machine, known.config, known.release, store=MemoryStore([state]))
    assert repaired > ROUNDS / 4


@each_kind
@pytest.mark.parametrize("verb", ["show", "verify", "repair"])
def test_the_commands_answer_for_any_copy(tmp_path, kind, verb):
    for data in mutants(kind, 25):
        (tmp_path / "copy").write_bytes(data)
        run = kubeallot("checkpoint", verb, tmp_path / "copy", "-o", "json")
        assert run.err.startswith(f"error: {tmp_path}") if run.status == 2 else run.json["files"]
