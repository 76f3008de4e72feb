# Prometheus rules for `kubeallot watch`. For the Prometheus Operator, make this the spec of a PrometheusRule.
groups:
  - name: kubeallot
    rules:
      - alert: KubeallotResizeStuck
        expr: kubeallot_oldest_open_resize_seconds{state!="Infeasible"} > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A resize has been in the state {{ $labels.state }} for over an hour.
          description: Run `kubeallot why -A` to see which pod it is and what would help.
      - alert: KubeallotResizeInfeasible
        expr: sum without (age) (kubeallot_open_resizes{state="Infeasible"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pod asks for a size that its node can never give it, and keeps its old size.
          description: Run `kubeallot why -A` to see which pod it is and what would help.
      - alert: KubeallotPodsPending
        # A pod with a scheduling gate waits on purpose.
        expr: kubeallot_pending_pods{cause!="SchedulingGates"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods have had no node for 15 minutes, with the cause {{ $labels.cause }}.
          description: Run `kubeallot why -A` to see which rule excludes which nodes.
      - alert: KubeallotPodsRejected
        # A rejected pod stays until it is deleted, so only a rise in their number is news.
        expr: >-
          kubeallot_rejected_pods > kubeallot_rejected_pods offset 30m
          or (kubeallot_rejected_pods unless kubeallot_rejected_pods offset 30m)
        labels: {severity: warning}
        annotations:
          summary: A kubelet has rejected pods with {{ $labels.cause }}.
          description: Run `kubeallot why -A` to see on which node, and why.
      - alert: KubeallotDevicesUnhealthy
        expr: kubeallot_unhealthy_devices > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some {{ $labels.resource }} devices are unhealthy.
          description: Run `kubeallot why -A` to see on which nodes.
      - alert: KubeallotSizesDifferFromTemplate
        expr: kubeallot_drifted_workloads > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: Some pods have other sizes than their template, and their replacements will lose them.
          description: Run `kubeallot status -A` to see which workloads.
      - alert: KubeallotPredictionsDiffer
        expr: increase(kubeallot_predictions_total{outcome="differed"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: The cluster decided on a {{ $labels.kind }} otherwise than kubeallot predicted.
          description: The log of kubeallot watch has both answers, and names the snapshot that it saved.
      - alert: KubeallotWatchStale
        expr: kubeallot_watch_stale == 1 or time() - kubeallot_watch_last_scan_timestamp_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: kubeallot watch is behind the cluster, so its other alerts are out of date.
          description: Its /healthz and its log give the reason.
      - alert: KubeallotWatchAbsent
        expr: absent(kubeallot_watch_stale)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus has no metrics from kubeallot watch.
          description: Check that its pod runs, and that Prometheus scrapes its port 9090.
