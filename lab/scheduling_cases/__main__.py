"""Writes the scenarios of `scheduling-lab` into a folder, ready for record_scheduling.py."""

import argparse
import json
from pathlib import Path

from . import placement, preemption, resources, volumes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)
for module in (resources, placement, volumes, preemption):
    for name, scenario in module.scenarios():
        (folder / f"rule-{name}.json").write_text(json.dumps(scenario))
