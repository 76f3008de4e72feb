"""The Job controller, as far as it creates pods. No simulated pod ever finishes."""

from kubeallot.api.workload import Workload

JOB_FAILS = "Its Job counts the lost pod as a failure and has no retries left, so the Job fails."
_DEFAULT_BACKOFF_LIMIT = 6
_FINISHED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


def wanted_pods(job: Workload) -> int:
    """Return how many pods the Job keeps running."""
    settings, status = job.settings, job.status
    if settings.suspend or any(
        each.type in _FINISHED and each.status == "True" for each in status.conditions
    ):
        return 0
    if settings.completions is None:
        # In a work queue, the first success means that there is nothing left for a new pod to do.
        return 0 if status.succeeded else job.desired
    return max(0, min(job.desired, settings.completions - status.succeeded))


def fails_after(job: Workload, disruptions: int) -> bool:
    """Say whether the Job fails once this many of its pods have been evicted or preempted."""
    settings = job.settings
    rules = settings.pod_failure_policy.rules if settings.pod_failure_policy else ()
    for rule in rules:
        if any((each.type, each.status) == ("DisruptionTarget", "True") for each in rule.on_pod_conditions):
            if rule.action != "Count":
                return rule.action != "Ignore"
            break
    if settings.backoff_limit_per_index == 0:
        return True
    if settings.backoff_limit is None and settings.backoff_limit_per_index is not None:
        return False
    limit = _DEFAULT_BACKOFF_LIMIT if settings.backoff_limit is None else settings.backoff_limit
    return job.status.failed + disruptions > limit


def why_not_replaced(job: Workload, disruptions: int = 1) -> str:
    """Return a sentence that says why the Job replaces no disrupted pod, or nothing if it does."""
    if not wanted_pods(job):
        return "Its Job needs no more pods."
    if fails_after(job, disruptions):
        return JOB_FAILS
    return ""
