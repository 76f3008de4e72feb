"""kube-scheduler's default profile: which node a pod gets, why it gets none, and whom it preempts.

`Scheduler` is the entry point. For each pod it runs one `Cycle`, in which the plugins filter the nodes and
score those that remain. It stands for upstream's pkg/scheduler: schedule_one.go, backend/cache, framework
and framework/plugins.

A cycle does not visit the nodes one by one. A set of nodes is the bits of an integer, and a plugin answers
for all of them at once by grouping them by verdict or by score. The cache remembers such groupings, and
works out again only the nodes that have changed.
"""
