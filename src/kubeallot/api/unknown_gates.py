"""What an answer says of feature gates that are set, and that the release table does not list."""

import re
from collections.abc import Mapping

# Managed clusters set gates on these subjects as a matter of course. None bears on allotting resources.
_UNRELATED = (
    "Certificate|CSR|Credential|Auth|ServiceAccount|TrustBundle|KMS|AppArmor|SELinux|Seccomp|PodSecurity"
    "|UserNamespacesSupport|SidecarContainers|ImageVolume|MutableCSINode|ClaimDeviceStatus|ResourceHealth"
    "|InTreePlugin|CSIMigration|CloudProvider|Probe|Tracing|PSI|LogQuery|Logging|PodLogs|StatsFromCRI|PLEG"
    "|ImageMaximum|DiskGC|PulledImages|CgroupDriver|CrashLoop|Shutdown|ContainerCheckpoint|KubeletPodResources"
    "|DNS|Proxy|CIDR|LoadBalancer|Traffic|Web[Ss]ocket|WinDSR|WinOverlay|AcceleratorUsageMetrics"
)
_MOST_NAMED = 3


def assumption_on(gates: Mapping[str, bool]) -> str:
    """Return one sentence for all of these gates, or none if their names show that they are unrelated."""
    names = [name for name in gates if not re.search(_UNRELATED, name)]
    if not names:
        return ""
    if len(names) == 1:
        state = "on" if gates[names[0]] else "off"
        return f"The gate {names[0]} is {state} and is taken to change nothing here."
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return (
        f"{len(names)} gates that kubeallot does not know are set, and are taken to change nothing here: "
        f"{', '.join(names[:_MOST_NAMED])}{more}."
    )
