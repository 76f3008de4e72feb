"""How `make test` spreads the files over its processes. This bears only on speed, never on a result.

The tests of one file stay in one process, since many files share a cluster or a browser.
"""

import pytest
from xdist.scheduler import LoadFileScheduling

# These start first, so that no core is idle while the last of them waits for a cluster. The files of one
# entry go to one process, because they share a fixture that lasts for the whole session.
SLOW = (
    ("plan/test_apply.py",),
    ("fleet/test_nodes.py",),
    ("controllers/test_real_cluster.py",),
    ("report/test_browser.py",),
    ("fleet/test_timelines.py",),
    ("fleet/test_own_cluster.py",),
    ("fleet/test_faults.py",),
    ("watch/test_live.py",),
    ("remedies/test_real_cluster.py",),
    (
        "inputs/test_live.py",
        "inputs/test_bundles.py",
        "inputs/test_collect.py",
        "inputs/test_kubectl.py",
        "inputs/test_real_fields.py",
    ),
    ("fleet/test_recovery.py",),
    ("fleet/test_pods.py",),
    ("plan/test_properties.py",),
    (
        # Hypothesis takes seconds to start in a process. One of its files needs the shared cluster too.
        "api/test_quantity.py",
        "api/test_cpuset.py",
        "api/test_forkable.py",
        "apiserver/test_rules.py",
        "dra/test_tracker.py",
        "topology/test_merge.py",
        "controllers/test_strategy.py",
        "questions/fit/test_questions.py",
        "fleet/test_control_plane.py",
        "fleet/test_kubeconfig.py",
    ),
    ("apiserver/test_real_server.py",),
    ("questions/why/test_real_cluster.py",),
    ("fleet/test_pytest_plugin.py",),
    ("checkpoint/test_writers.py",),
    ("cli/test_shell.py",),
    ("dra/test_real_cluster.py",),
    ("topology/test_properties.py",),
    ("dra/test_allocator_properties.py",),
    ("plan/test_disruptions.py",),
    ("remedies/test_properties.py",),
    ("apiserver/test_device_limits.py",),
)
_RANKS = {f"tests/{file}": rank for rank, files in enumerate(SLOW) for file in files}


class SlowFirst(LoadFileScheduling):
    def _split_scope(self, nodeid):
        file = super()._split_scope(nodeid)
        return f"tests/{SLOW[_RANKS[file]][0]}" if file in _RANKS else file

    def _assign_work_unit(self, node):
        if slow := self.workqueue.keys() & _RANKS.keys():
            self.workqueue.move_to_end(min(slow, key=_RANKS.get), last=False)
        super()._assign_work_unit(node)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return SlowFirst(config, log) if config.getoption("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests of a real cluster mostly wait, so a few more processes than cores keep the cores busy."""
    return (yield) + 2
