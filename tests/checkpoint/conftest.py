import pytest

from tests.checkpoint.node import Node


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)
