"""A node's hardware, and the kubelet's topology, CPU, memory and device managers.

For each container, every manager offers hints: the sets of NUMA nodes on which it could serve the request.
The topology manager (`alignment`) merges them into one set or rejects the pod, and then each manager
assigns devices, CPUs or memory there. `managers.ResourceManagers` runs all this as one admit handler, and
is the way in. A manager's state is immutable and has the shape of its checkpoint.

Upstream, under pkg/kubelet/cm, this is topologymanager/, cpumanager/, memorymanager/ and devicemanager/.
"""
