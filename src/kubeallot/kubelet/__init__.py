"""The kubelet of one node: admission, in-place resize and the pod sync, without I/O or a clock.

A pod's resources have four views. They are desired in its spec, allocated once the kubelet has accepted
them, actuated once the runtime has taken them, and actual as the runtime reports them. `manager` moves a
pod from desired to allocated: it puts a new pod or a resize before the admit handlers, and queues a resize
that must wait. `pod_sync` moves it from allocated to actuated, and writes its status. `kubelet` wires the
two together, and its caller drives it.

Upstream, under pkg/kubelet, this is allocation/, lifecycle/, preemption/, the resize parts of kuberuntime/
and status/, and the pod handlers of kubelet.go.
"""
