"""The checkpoints that the kubelet of each recorded release wrote."""

from pathlib import PurePosixPath

from kubeallot.api.release import Release
from kubeallot.checkpoint.formats import decode_state, encode_state
from kubeallot.checkpoint.recognition import base_name
from kubeallot.checkpoint.states import KINDS
from tests.recorded import cases_of_every_release

KIND_NAMED = {base_name(kind): kind for kind in KINDS}


@cases_of_every_release("snapshots-")
def test_a_real_checkpoint_is_written_back_byte_for_byte(case):
    files = {PurePosixPath(name).name: text.encode() for name, text in case["files"].items()}
    checkpoints = files.keys() & KIND_NAMED.keys()
    assert checkpoints
    for name in checkpoints:
        assert (
            encode_state(decode_state(files[name], KIND_NAMED[name]), Release.of(case["release"]))
            == files[name]
        )
