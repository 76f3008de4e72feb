"""A file system that is really full, or really read-only. Mounting one takes the lab's private mounts."""

import pytest

from tests.checkpoint.node import SOUND
from tests.lab.running import KUBEALLOT, in_lab

PROGRAM = """
import os, pathlib, subprocess, sys
kubeallot, sound, folder, trouble = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", folder], check=True)
file, old = pathlib.Path(folder, "cpu_manager_state"), pathlib.Path(sound).read_bytes() + b"junk"
file.write_bytes(old)
if trouble == "read-only":
    subprocess.run(["mount", "-o", "remount,ro", folder], check=True)
else:
    space = os.statvfs(folder)
    pathlib.Path(folder, "filler").write_bytes(bytes((space.f_bavail - int(trouble)) * space.f_frsize))
run = subprocess.run([kubeallot, "checkpoint", "repair", file, "--write"], stderr=subprocess.STDOUT)
print(run.returncode, file.read_bytes() == old, [name for name in os.listdir(folder) if name[0] == "."])
"""


@pytest.mark.lab
@pytest.mark.parametrize(
    ("trouble", "complaint"),
    [("0", "No space left"), ("1", "No space left"), ("read-only", "Read-only file system")],
    ids=["full", "room for the backup only", "read-only"],
)
def test_the_old_file_stays(tmp_path, trouble, complaint):
    (tmp_path / "disk").mkdir()
    (tmp_path / "program.py").write_text(PROGRAM)
    out = in_lab(tmp_path / "program.py", KUBEALLOT, SOUND / "cpu_manager_state", tmp_path / "disk", trouble)
    assert complaint in out and out.endswith("1 True []\n")
