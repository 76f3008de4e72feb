"""Lengths of time as Kubernetes writes them, such as `1m30s`."""

import re

from kubeallot.api.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER})(ms|s|m|h)")


def parse_duration(text: str) -> float:
    """Seconds. A bare number is a number of seconds."""
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or _PART.sub("", text):
        raise InputError(f'"{text[:60]}" is not a length of time', hint="write 500ms, 30s or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
