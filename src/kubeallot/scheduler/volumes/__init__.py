"""What the scheduler's four volume plugins have to know about storage.

`claims` finds the claims of a pod. `binder` decides for one node which volume each claim would get: an
existing one (`static`) or a new one (`provisioning`). `attachments` counts the volumes of a CSI driver on
a node, and `migration` presents in-tree disks as the CSI volumes that have replaced them.

No controller or CSI driver runs in a simulation, so this package also does the work that they would have
done before and after the pod is scheduled: it makes claims from templates, binds them and provisions
volumes. Upstream, the rules are in pkg/scheduler/framework/plugins/volumebinding and nodevolumelimits,
component-helpers/storage and csi-translation-lib.
"""
