"""Patches of workloads' templates as the files of a kustomize component."""

import re
from collections import Counter
from collections.abc import Sequence

import yaml

from kubeallot.questions.plan.templates import TemplateChange

KUSTOMIZATION = "kustomization.yaml"
_LONGEST_STEM = 200
_PATTERN_CHARACTERS = re.compile(r"[^A-Za-z0-9-]")


def file_names(changes: Sequence[TemplateChange]) -> list[str]:
    """Return a distinct and harmless file name for each patch, whatever its workload is called."""
    seen: Counter[str] = Counter()
    names = []
    for kind, namespace, name in (each.key for each in changes):
        stem = re.sub(r"[^a-z0-9._-]", "-", f"{namespace}_{kind}_{name}".lower()).lstrip(".-")[:_LONGEST_STEM]
        seen[stem] += 1
        names.append(f"{stem}.yaml" if seen[stem] == 1 else f"{stem}_{seen[stem]}.yaml")
    return names


def component_files(changes: Sequence[TemplateChange]) -> dict[str, str]:
    """Return the text of each file by its name."""
    files, entries = {}, []
    for file, change in zip(file_names(changes), changes, strict=True):
        kind, namespace, name = change.key
        # kustomize counts a manifest that states no namespace as in `default`.
        also_default = not change.needs_namespace and namespace != "default"
        namespaces = f"({_literal(namespace)}|default)" if also_default else _literal(namespace)
        entries.append(
            {"path": file, "target": {"kind": kind, "name": _literal(name), "namespace": namespaces}}
        )
        files[file] = _yaml(change.patch)
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": entries}
    return files | {KUSTOMIZATION: _yaml(component)}


def _literal(name: str) -> str:
    """kustomize reads a target's name and namespace as regular expressions."""
    return _PATTERN_CHARACTERS.sub(lambda match: re.escape(match[0]), name)


def _yaml(plain: object) -> str:
    text: str = yaml.dump(plain, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)
    return text
