"""The syntax of names. Each check returns the API server's complaints, none for a good name."""

import re

from kubeallot.api.pod import HUGE_PAGES_PREFIX

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAME_PART = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ALPHANUMERIC_ENDS = "and must start and end with an alphanumeric character"
_BAD_LABEL = (
    "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', "
    f"{_ALPHANUMERIC_ENDS} (e.g. 'my-name',  or '123-abc', regex used for validation is '{_LABEL}')"
)
_BAD_SUBDOMAIN = (
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', "
    f"{_ALPHANUMERIC_ENDS} (e.g. 'example.com', regex used for validation is '{_SUBDOMAIN}')"
)
_BAD_NAME_PART = (
    f"must consist of alphanumeric characters, '-', '_' or '.', {_ALPHANUMERIC_ENDS} "
    f"(e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '{_NAME_PART}')"
)


def label_complaints(name: str) -> list[str]:
    complaints = _too_long(name, 63)
    if not re.fullmatch(_LABEL, name):
        complaints.append("must not contain dots" if re.fullmatch(_SUBDOMAIN, name) else _BAD_LABEL)
    return complaints


def subdomain_complaints(name: str) -> list[str]:
    return _too_long(name, 253) + ([] if re.fullmatch(_SUBDOMAIN, name) else [_BAD_SUBDOMAIN])


def qualified_name_complaints(name: str) -> list[str]:
    *prefixes, part = name.split("/")
    if len(prefixes) > 1:
        return [
            f"a qualified name {_BAD_NAME_PART} with an optional DNS subdomain prefix and '/' "
            "(e.g. 'example.com/MyName')"
        ]
    complaints = [
        f"prefix part {complaint}"
        for prefix in prefixes
        for complaint in (subdomain_complaints(prefix) if prefix else ["must be non-empty"])
    ]
    of_part = _too_long(part, 63) if part else ["must be non-empty"]
    if not re.fullmatch(_NAME_PART, part):
        of_part.append(_BAD_NAME_PART)
    return complaints + [f"name part {complaint}" for complaint in of_part]


def _too_long(name: str, most: int) -> list[str]:
    return [f"must be no more than {most} characters"] if len(name.encode()) > most else []


def is_native(resource: str) -> bool:
    return "/" not in resource or "kubernetes.io/" in resource


def is_extended(resource: str) -> bool:
    """Say whether this is an extended resource. Its name must stay valid with `requests.` before it."""
    if is_native(resource) or resource.startswith("requests."):
        return False
    return not qualified_name_complaints(f"requests.{resource}")


def can_overcommit(resource: str) -> bool:
    return is_native(resource) and not resource.startswith(HUGE_PAGES_PREFIX)
