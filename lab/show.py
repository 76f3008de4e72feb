"""Prints a recorded case as YAML, or without a name lists the cases. Needs neither root nor the lab."""

import argparse
import contextlib
import difflib
import gzip
import json
import signal
import sys
from pathlib import Path

import yaml

RECORDINGS = Path(__file__).parents[1] / "tests/recordings"


class Dumper(yaml.SafeDumper):
    def represent_str(self, text):
        """Text of several lines, such as lscpu's output, is printed as those lines."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


Dumper.add_representer(str, Dumper.represent_str)


def readable(value):
    """Decode the JSON that strings hold: a snapshot's files, and the `data` inside a checkpoint."""
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        return {key: readable(each) for key, each in value.items()}
    return list(map(readable, value)) if isinstance(value, list) else value


def paired(case):
    """Put each step of a timeline beside its result."""
    if "scenario" not in case:
        return case
    scenario, recorded = dict(case["scenario"]), dict(case["recorded"])
    pairs = zip(scenario.pop("steps"), recorded.pop("steps"), strict=True)
    steps = [step | {"recorded": result} for step, result in pairs]
    return case | {"scenario": scenario, "recorded": recorded, "steps": steps}


def cases_in(path):
    """Each case of a file, or of every file under a folder, with its file."""
    for file in sorted(path.rglob("*.jsonl.gz")) if path.is_dir() else [path]:
        yield from ((file, json.loads(line)) for line in gzip.decompress(file.read_bytes()).splitlines())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", help="such as rule-admission; every case of this name is printed")
    parser.add_argument(
        "--in", dest="path", type=Path, default=RECORDINGS, help="a file or a folder to look in"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly when `head` or `less` stops reading.
    try:
        cases = list(cases_in(options.path))
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"show: cannot read {options.path}: {error}")
    if options.name is None:
        sys.stdout.writelines(f"{file}\t{case['name']}\n" for file, case in cases)
        return
    found = [(file, case) for file, case in cases if case["name"] == options.name]
    if not found:
        similar = difflib.get_close_matches(options.name, {case["name"] for _, case in cases})
        sys.exit(f"show: no case is named {options.name}. Similar names: {', '.join(similar) or 'none'}")
    for file, case in found:
        print(f"--- # {file}")
        yaml.dump(
            readable(paired(case)), sys.stdout, Dumper, sort_keys=False, default_flow_style=None, width=110
        )


if __name__ == "__main__":
    main()
