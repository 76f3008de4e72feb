import gc
from collections import Counter

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

pytest_plugins = ["tests.real_cluster", "tests.parallel"]

# The recordings are millions of objects that stay. By default the collector would visit them again and again.
gc.set_threshold(50_000, 10, 1000)


@pytest.fixture
def frozen_heap():
    """For a test that calls `gc.collect`, which then visits only the objects that the test has made."""
    gc.freeze()
    yield
    gc.unfreeze()


def pytest_unconfigure():
    """pytest and Python would each go over the recordings several more times on their way out."""
    gc.collect()
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    """Give each reason for skipping once, however many tests it applies to."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason.removeprefix('Skipped: ')}")
