"""Dynamic Resource Allocation: which devices the scheduler gives to a pod's ResourceClaims.

`cluster_devices.ClusterDevices` is the way in. It holds the DeviceClasses and ResourceSlices (`pools`), the
claims (`store`), and which devices those hold (`tracker`). To fit a pod on a node it lists the candidate
devices of each request (`problem`), and then searches them depth first in the scheduler's order (`search`),
so that it picks the same devices. `counting` proves early that a branch cannot succeed, which the real
scheduler only learns by trying. Where a release's allocator has a bug, the search reproduces it and `caveats`
warns of it.

The package stands for k8s.io/dynamic-resource-allocation (structured, cel and resourceslice/tracker) and for
the allocation done by pkg/scheduler/framework/plugins/dynamicresources.
"""
