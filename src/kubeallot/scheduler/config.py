"""The parts of a KubeSchedulerConfiguration that change where a pod lands."""

from typing import Any

import msgspec

from kubeallot.api.errors import InputError


class Profile(msgspec.Struct, frozen=True):
    pass


class SchedulerConfig(msgspec.Struct, frozen=True):
    profiles: dict[str, Profile] = {}


def scheduler_config(plain: dict[str, Any], file: str = "") -> SchedulerConfig:
    raise InputError("a scheduler configuration cannot be read yet", file=file)
