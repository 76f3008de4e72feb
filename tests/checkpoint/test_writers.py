"""Whatever befalls a write, the old or the new file is there, whole.

Each write runs in a child process, which can be killed, limited, or made an ordinary user.
"""

import errno
import itertools
import os
import resource
import shutil
import signal
import stat
import sys
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint import atomic
from kubeallot.checkpoint.directory import DirectoryStore
from kubeallot.checkpoint.formats import encode_state
from kubeallot.checkpoint.states import CpuState
from kubeallot.checkpoint.store import StoreError
from kubeallot.inputs.snapshots import saving
from tests.checkpoint.node import sound
from tests.command_line import kubeallot

NOBODY = 65534
DONE, REFUSED, CRASHED = 0, 1, 2
# The state is read here, because a child that has given up root may not be able to read the repository.
NEW_STATE = sound(CpuState)
NEW = encode_state(NEW_STATE, Release.of())


class Writer:
    """Brings `file` from `old`, where None is no file, to NEW."""

    old = None

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / CpuState.file_name
        self.reset()

    def reset(self):
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if self.old:
            self.file.write_bytes(self.old)

    def content(self):
        return self.file.read_bytes() if self.file.exists() else None

    def leftovers(self):
        return [path.name for path in self.folder.glob(".*")]


class Store(Writer):
    old = encode_state(replace(sound(CpuState), assignments={}), Release.of())

    def write(self):
        try:
            DirectoryStore(self.folder, Release.of()).save(NEW_STATE)
        except StoreError:
            return REFUSED
        return DONE


class Repair(Writer):
    old = NEW + b"junk"

    def write(self):
        run = kubeallot("checkpoint", "repair", self.file, "--write")
        assert run.status == DONE or "cannot be written" in run.err
        return run.status

    def content(self):
        backups = [path.read_bytes() for path in self.folder.glob("*.backup-*")]
        assert set(backups) <= {self.old}
        assert backups or super().content() == self.old
        return super().content()


class Collect(Writer):
    def __init__(self, folder):
        super().__init__(folder)
        self.file = folder / "snapshot" / CpuState.file_name

    def write(self):
        try:
            saving.save({self.file.name: NEW}, str(self.file.parent))
        except InputError:
            return REFUSED
        return DONE


@pytest.fixture
def folder():
    """Unlike tmp_path, it is within any user's reach."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)
        os.chmod(name, 0o755)


@pytest.fixture(params=[Store, Repair, Collect])
def writer(request, folder):
    writer = request.param(folder)
    # This also loads every module, before a child has lost the right to.
    assert (writer.write(), writer.content()) == (DONE, NEW)
    writer.reset()
    return writer


def in_child(prepare, writer):
    """The child's exit status, or minus the signal that ended it."""
    child = os.fork()
    if not child:
        status = CRASHED
        try:
            prepare()
            status = writer.write()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def kill_at_line(number):
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename not in (atomic.__file__, saving.__file__):
            return None
        if event == "line" and next(lines) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    return lambda: sys.settrace(trace)


def limit_file_size(on_excess):
    def prepare():
        signal.signal(signal.SIGXFSZ, on_excess)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(NEW) // 2, len(NEW) // 2))

    return prepare


def no_space_at_call(number):
    calls = itertools.count()

    def failing(call):
        def wrapper(*arguments, **keywords):
            if next(calls) == number:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return call(*arguments, **keywords)

        return wrapper

    def prepare():
        for name in ("fsync", "link", "replace", "rename", "fchmod"):
            setattr(os, name, failing(getattr(os, name)))
        tempfile.mkstemp = failing(tempfile.mkstemp)

    return prepare


def become_ordinary_user():
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def test_killed_at_each_step(writer):
    seen = set()
    for line in itertools.count():
        status = in_child(kill_at_line(line), writer)
        if status == DONE:
            break
        assert status == -signal.SIGKILL
        seen.add(writer.content())
        if writer.content() != NEW:
            assert (writer.write(), writer.content()) == (DONE, NEW)
        writer.reset()
    assert seen == {writer.old, NEW}


def test_killed_in_the_middle_of_the_data(writer):
    assert in_child(limit_file_size(signal.SIG_DFL), writer) == -signal.SIGXFSZ
    assert writer.content() == writer.old


def test_room_for_half_the_data(writer):
    assert in_child(limit_file_size(signal.SIG_IGN), writer) == REFUSED
    assert (writer.content(), writer.leftovers()) == (writer.old, [])


def test_a_disk_that_is_full_at_each_call(writer):
    for call in itertools.count():
        status = in_child(no_space_at_call(call), writer)
        if status == DONE:
            break
        assert (status, writer.leftovers()) == (REFUSED, [])
        assert writer.content() in (writer.old, NEW)
        writer.reset()
    assert call > 1


def test_a_read_only_folder(writer):
    if writer.old:
        writer.file.chmod(0o666)
    writer.folder.chmod(0o555)
    assert in_child(become_ordinary_user, writer) == REFUSED
    assert (writer.content(), writer.leftovers()) == (writer.old, [])


@pytest.mark.parametrize("kind", [Store, Repair])
def test_owner_and_mode_are_kept(folder, kind):
    writer = kind(folder)
    owner = (NOBODY, NOBODY - 1) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(writer.file, *owner)
    writer.file.chmod(0o440)
    assert (writer.write(), writer.content()) == (DONE, NEW)
    for status in map(os.stat, folder.iterdir()):
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o440)


@pytest.mark.parametrize("kind", [Store, Repair])
def test_a_symbolic_link_stays_one(folder, tmp_path, kind):
    writer = kind(folder)
    writer.file.symlink_to(shutil.move(writer.file, tmp_path / "elsewhere"))
    assert (writer.write(), writer.content(), writer.file.is_symlink()) == (DONE, NEW, True)


def test_a_file_that_changed_since_it_was_read_is_left_alone(folder):
    writer = Repair(folder)
    with pytest.raises(OSError, match="changed since it was read"):
        atomic.replace_with_backup(writer.file, b"earlier", NEW)
    assert writer.content() == writer.old


def test_the_store_reads_back_what_it_wrote_and_names_a_damaged_file(folder):
    store = DirectoryStore(folder / "new", Release.of("1.37"))
    assert store.load(CpuState) is None
    store.save(NEW_STATE)
    assert store.load(CpuState) == sound(CpuState)
    (folder / "new" / CpuState.file_name).write_text("{")
    with pytest.raises(InputError, match="cpu_manager_state: not valid JSON"):
        store.load(CpuState)
