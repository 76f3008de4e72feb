"""Semantic versions, as device attributes and Kubernetes' CEL library have them."""

import re
from typing import NamedTuple

_NUMBER = r"(?:0|[1-9][0-9]{0,19})"
_LABEL = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_LABEL}(?:\.{_LABEL})*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


class Version(NamedTuple):
    """Build metadata is left out, since no comparison sees it."""

    major: int
    minor: int
    patch: int
    prerelease: str

    @property
    def precedence(self) -> tuple[int, int, int, bool, list[tuple[bool, int, str]]]:
        """A release follows its pre-releases; among their labels, numbers precede words."""
        labels = [(False, int(x), "") if x.isdigit() else (True, 0, x) for x in self.prerelease.split(".")]
        return self.major, self.minor, self.patch, not self.prerelease, labels

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{'-' if self.prerelease else ''}{self.prerelease}"


def parse_version(text: str, normalize: bool = False) -> Version | None:
    """`normalize` forgives a leading v, leading zeros, and a missing minor or patch."""
    match = _VERSION.fullmatch(_normalized(text) if normalize else text)
    return Version(int(match[1]), int(match[2]), int(match[3]), match[4] or "") if match else None


def _normalized(text: str) -> str:
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join([*parts, "0", "0"][:3])
