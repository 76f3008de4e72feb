"""Adds what the lab recorded to a file of tests/recordings. Needs neither root nor the lab."""

import argparse
import gzip
import json
import sys
from pathlib import Path

import yaml
from snapshot_cases import STEP_VERBS, snapshot_cases

from kubeallot.checkpoint.atomic import replace_file


def agreed_steps(runs):
    """How many steps, from the first, came out alike in every run."""
    count = 0
    for results in zip(*(run["steps"] for run in runs), strict=False):
        # The scheduler words its refusals in no fixed order.
        first, *others = ({**result, "message": None} for result in results)
        if any(other != first for other in others):
            break
        count += 1
    return count


def timeline_case(path, scenario, runs):
    if any(len(run["steps"]) != len(scenario["steps"]) for run in runs):
        raise ValueError(f"{path} has changed since it was recorded")
    kept = agreed_steps(runs)
    if not kept:
        raise ValueError(f"{path}: the first step differs between the runs")
    print(f"{path.stem}: {kept} of {len(scenario['steps'])} steps")
    return {
        "name": path.stem,
        "release": (runs[0].get("kubelet") or runs[0]["scheduler"]).removeprefix("v"),
        "scenario": scenario | {"steps": scenario["steps"][:kept]},
        "recorded": runs[0] | {"steps": runs[0]["steps"][:kept]},
    }


def scheduling_case(path, scenario, runs):
    """Questions do not depend on each other, so each one is kept or dropped by itself."""
    if any(len(run["questions"]) != len(scenario["questions"]) for run in runs):
        raise ValueError(f"{path} has changed since it was recorded")
    kept = [
        first
        for first, *others in zip(*(run["questions"] for run in runs), strict=True)
        if all(other["expected"] == first["expected"] for other in others)
    ]
    if not kept:
        raise ValueError(f"{path}: every answer differs between the runs")
    print(f"{path.stem}: {len(kept)} of {len(scenario['questions'])} questions")
    return {
        "name": path.stem,
        "release": runs[0]["scheduler"].removeprefix("v"),
        **({"config": scenario["config"]} if "config" in scenario else {}),
        "snapshot": runs[0]["snapshot"],
        "questions": kept,
    }


def case_of(path, folders):
    scenario = yaml.safe_load(path.read_text())
    runs = [json.loads((folder / f"{path.stem}.json").read_text()) for folder in folders]
    return (scheduling_case if "questions" in scenario else timeline_case)(path, scenario, runs)


def cases_of(path, options):
    case = case_of(path, options.runs)
    if not options.snapshots:
        return [case]
    dumps = options.runs[0] / f"{path.stem}.dumps.json"
    if not dumps.exists():
        raise ValueError(f"{dumps} is missing: record the first run with record.py --dumps")
    return list(snapshot_cases(case, json.loads(dumps.read_text()), options.snapshots))


def add_cases(recordings, cases):
    """A case takes the place of one with its name. The same cases always give the same bytes."""
    # A replacement has the mode of the file before it, and without one would be private.
    recordings.touch()
    lines = gzip.decompress(recordings.read_bytes()).splitlines()
    by_name = {json.loads(line)["name"]: line for line in lines}
    by_name |= {case["name"]: json.dumps(case, separators=(",", ":")).encode() for case in cases}
    replace_file(recordings, gzip.compress(b"".join(line + b"\n" for line in by_name.values()), mtime=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", type=Path)
    parser.add_argument("--runs", nargs="+", type=Path, required=True, help="the --out folder of each run")
    parser.add_argument(
        "--into", type=Path, required=True, help="such as tests/recordings/1.34/resize-lab.jsonl.gz"
    )
    parser.add_argument(
        "--snapshots",
        choices=STEP_VERBS,
        help="make a case of each step that this command can answer, from the dumps of the first run",
    )
    options = parser.parse_args()
    try:
        add_cases(options.into, [case for path in options.scenarios for case in cases_of(path, options)])
    except (OSError, ValueError, yaml.YAMLError) as error:
        sys.exit(f"pack: {error}")


if __name__ == "__main__":
    main()
