"""A kubelet's configuration, as each platform names, wraps and splits it."""

import base64
import gzip
import json
from urllib.parse import quote

import pytest

from kubeallot.api.codec import to_plain
from kubeallot.api.quantity import Quantity
from kubeallot.inputs.nodes.kubelet_config import merged_settings, parse_kubelet_config
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.topology.allocatable import node_allocatable
from tests.inputs.objects import listed, node, write

HEAD = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
STATIC = {"cpuManagerPolicy": "static"}
BASE = HEAD | {"kubeReserved": {"cpu": "1"}}
NODE = node("n1", labels={"node-role.kubernetes.io/worker": ""})
NODE["status"]["allocatable"] = {"cpu": "3", "memory": "15Gi", "pods": "110"}
OPENSHIFT = {
    "apiVersion": "machineconfiguration.openshift.io/v1",
    "kind": "KubeletConfig",
    "metadata": {"name": "pinned"},
    "spec": {
        "machineConfigPoolSelector": {
            "matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}
        },
        "kubeletConfig": STATIC,
    },
}
EKS = {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"kubelet": {"config": STATIC}}}
USER_DATA = (
    'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n--B\nContent-Type: text/x-sh\n\n'
    f"#!/bin/sh\n--B\nContent-Type: application/node.eks.aws\n\n{json.dumps(EKS)}\n--B--\n"
)
KUBECONFIG = {"apiVersion": "v1", "kind": "Config", "clusters": []}
FOLDERS = {
    "EKS": {"config.json": BASE, "config.json.d/40-nodeadm.conf": HEAD | STATIC},
    "older EKS": {"kubelet-config.json": BASE | STATIC},
    "GKE": {"kubelet-config.yaml": BASE | STATIC},
    "a GKE node pool": {"system.yaml": {"kubeletConfig": STATIC}},
    "AKS": {"kubeletconfig.json": BASE | STATIC},
    "AKS with flags": {"kubelet": "KUBELET_FLAGS=--cpu-manager-policy=static --kube-reserved=cpu=1 --v=2\n"},
    "AKS with more flags": {"kubelet": "KUBELET_FLAGS=--v=2 --cpu-manager-policy=static --max-pods 30\n"},
    "a systemd unit": {
        "config.yaml": BASE,
        "kubelet.service.d/10-args.conf": "[Service]\nExecStart=/usr/bin/kubelet $KUBELET_ARGS\n",
        "kubelet.service.d/30-extra.conf": "Environment='KUBELET_ARGS=--cpu-manager-policy=static'\n",
    },
    "OpenShift": {"kubelet.conf": BASE | STATIC, "kubeconfig": KUBECONFIG},
    "k3s": {"kubelet.conf.d/00-k3s-defaults.conf": BASE, "kubelet.conf.d/10-cli-config.conf": HEAD | STATIC},
    "k3s with flags": {"config.yaml": "kubelet-arg:\n- cpu-manager-policy=static\n- kube-reserved=cpu=1\n"},
    "a drop-in folder": {"10-a.conf": BASE | {"cpuManagerPolicy": "none"}, "20-b.conf": HEAD | STATIC},
    "a KubeletConfig": {"config.yaml": OPENSHIFT},
    "a NodeConfig": {"nodeadm.yaml": EKS},
    "user data": {"user-data": USER_DATA},
    "kubeadm's ConfigMap": {"cm.json": {"kind": "ConfigMap", "data": {"kubelet": json.dumps(BASE | STATIC)}}},
    "a file that is silent on it": {"config.yaml": BASE, "kubelet-config.json": HEAD | STATIC},
    "a node block that is silent": {
        "node.yaml": {"machine": {"cpus": 4, "memory": "16Gi"}},
        "config.yaml": BASE | STATIC,
    },
}


def read_with(tmp_path, files, *objects, own=None):
    write(tmp_path / "snapshot/cluster.json", listed(NODE, *objects))
    for folder, content in (("given", files), ("snapshot/nodes/n1", own or {})):
        for name, value in content.items():
            write(tmp_path / folder / name, value)
    return read_snapshot([str(tmp_path / "snapshot")], [f"n1:{tmp_path}/given"] * bool(files))


@pytest.mark.parametrize("platform", FOLDERS)
def test_it_is_found_by_its_content(tmp_path, platform):
    snapshot = read_with(tmp_path, FOLDERS[platform])
    config = snapshot.node_files["n1"].config
    assert (config.cpu_manager_policy, config.kube_reserved["cpu"]) == ("static", Quantity.parse(1))
    assert snapshot.warnings == []


def test_a_kubelet_config_among_the_objects_applies_to_its_pool(tmp_path):
    master = node("m1", labels={"node-role.kubernetes.io/master": "", "node-role.kubernetes.io/worker": ""})
    snapshot = read_with(tmp_path, {}, OPENSHIFT, master)
    [(name, files)] = snapshot.node_files.items()
    assert (name, files.config.cpu_manager_policy) == ("n1", "static")
    status = snapshot.nodes["n1"].status
    assert node_allocatable(status.capacity, files.config) == status.allocatable
    assert "Only a part of the kubelet's configuration" in files.assumptions[-1]


def test_gkes_nested_settings_are_read(tmp_path):
    nested = {
        "topologyManager": {"policy": "restricted", "scope": "pod"},
        "memoryManager": {"policy": "Static"},
    }
    snapshot = read_with(tmp_path, {"system.yaml": {"kubeletConfig": nested}})
    config = snapshot.node_files["n1"].config
    assert (config.topology_manager_policy, config.topology_manager_scope) == ("restricted", "pod")
    assert (config.memory_manager_policy, snapshot.warnings) == ("Static", [])


def gathered(tmp_path, source):
    """A must-gather whose node runs with rendered-2, and whose KubeletConfig has not been rolled out."""
    root = tmp_path / "cluster-scoped-resources"
    current = {"annotations": {"machineconfiguration.openshift.io/currentConfig": "rendered-2"}}
    write(root / "core/nodes/n1.yaml", NODE | {"metadata": NODE["metadata"] | current})
    write(root / "machineconfiguration.openshift.io/kubeletconfigs/pinned.yaml", OPENSHIFT)
    for name, each in {"rendered-1": "data:,maxPods%3A%201", "rendered-2": source}.items():
        files = [{"path": "/etc/kubernetes/kubelet.conf", "contents": {"source": each}}]
        config = {"metadata": {"name": name}, "spec": {"config": {"storage": {"files": files}}}}
        write(root / f"machineconfiguration.openshift.io/machineconfigs/{name}.yaml", config)
    return read_snapshot([str(tmp_path)])


RENDERED = json.dumps(HEAD | {"maxPods": 250}).encode()


@pytest.mark.parametrize(
    "source",
    [
        "data:," + quote(RENDERED),
        "data:text/plain;charset=utf-8;base64," + base64.b64encode(RENDERED).decode(),
        "data:;base64," + base64.b64encode(gzip.compress(RENDERED, mtime=0)).decode(),
    ],
    ids=["quoted", "base64", "gzip"],
)
def test_a_nodes_rendered_machine_config_is_what_it_runs_with(tmp_path, source):
    snapshot = gathered(tmp_path, source)
    config = snapshot.node_files["n1"].config
    assert (config.max_pods, config.cpu_manager_policy, snapshot.warnings) == (250, "none", [])
    assert config.kube_reserved["cpu"] == Quantity.parse(1)


def test_a_machine_config_that_cannot_be_read_is_named(tmp_path):
    snapshot = gathered(tmp_path, "data:;base64,x")
    assert "rendered-2" in snapshot.warnings[0]
    assert snapshot.node_files["n1"].config.cpu_manager_policy == "static"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cpuPolicy": "static"}, "did you mean cpuManagerPolicy"),
        ({"reservedMemory": [{"numa": 1}]}, "did you mean numaNode"),
        ({"evictionHard": {"memory.availble": "1Gi"}}, "Write memory.available"),
        ({"featureGates": {"InPlacePodVerticalScalng": False}}, "did you mean InPlacePodVerticalScaling?"),
        ({"spec": STATIC}, "has no spec"),
    ],
)
def test_a_setting_that_would_be_lost_is_named(tmp_path, settings, words):
    [warning] = read_with(tmp_path, {"config.yaml": HEAD | settings}).warnings
    assert words in warning


def test_a_given_file_overrides_only_what_it_states(tmp_path):
    own = {"configz.json": {"kubeletconfig": STATIC | {"maxPods": 9}}}
    config = read_with(tmp_path, {"config.yaml": {"maxPods": 7}}, own=own).node_files["n1"].config
    assert to_plain(config) == STATIC | {"maxPods": 7}


def test_a_full_reply_of_configz_is_all_that_is_in_force(tmp_path):
    reply = {"kubeletconfig": {"syncFrequency": "1m0s", "cpuManagerPolicy": "none"}}
    snapshot = read_with(tmp_path, {"configz.json": reply, "config.yaml": BASE | STATIC})
    assert snapshot.node_files["n1"].config.kube_reserved == {}
    assert "has another policy" in snapshot.warnings[0]


@pytest.mark.parametrize(
    ("files", "objects", "words"),
    [
        ({"config.yaml": BASE | {"cpuManagerPolcy": "static"}}, [], "did you mean cpuManagerPolicy?"),
        ({"config.yaml": BASE | {"memoryManagerPolicy": "static"}}, [], "Write None or Static"),
        ({"config.yaml": BASE | {"reservedCPUs": "0"}}, [], "did you mean reservedSystemCPUs?"),
        ({"config.yaml": BASE, "config.yaml.bak": BASE | STATIC}, [], "config.yaml.bak is not used"),
        ({"config.yaml": {"maxPods": 7}, "a.yaml": {"maxPods": 8}}, [], "differ on maxPods"),
        ({"config.yaml": BASE}, [BASE | STATIC], "kubelet configuration in"),
    ],
)
def test_what_is_not_used_gets_a_warning(tmp_path, files, objects, words):
    snapshot = read_with(tmp_path, files, *objects)
    assert snapshot.node_files["n1"].config.cpu_manager_policy == "none"
    assert [words in each for each in snapshot.warnings] == [True]


DISK = {"evictionHard": {"nodefs.available": "5%"}}


@pytest.mark.parametrize(
    ("file", "drop_in", "flags", "threshold"),
    [
        ({}, DISK, {}, "100Mi"),
        (DISK, {}, {}, "0"),
        (DISK | {"mergeDefaultEvictionSettings": True}, DISK, {}, "100Mi"),
        (DISK, {"mergeDefaultEvictionSettings": True}, {}, "0"),
        ({}, {"evictionHard": {"memory.available": None}}, {}, "0"),
        ({}, {"evictionHard": None}, {}, "0"),
        ({"mergeDefaultEvictionSettings": True}, {}, {"eviction-hard": ["nodefs.available<5%"]}, "0"),
    ],
)
def test_default_thresholds_are_filled_in_before_drop_ins_and_flags(file, drop_in, flags, threshold):
    config = parse_kubelet_config(merged_settings(file, [drop_in], flags))
    capacity = {"memory": Quantity.parse("1Gi")}
    assert capacity["memory"] - node_allocatable(capacity, config)["memory"] == Quantity.parse(threshold)
