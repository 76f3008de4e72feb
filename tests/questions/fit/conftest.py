import pytest

from tests.questions.fit.snapshots import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
