"""Kubernetes' strategic merge patch, on a pod as plain JSON. Neither argument is changed."""

from typing import Any

from kubeallot.apiserver.refusals import PatchError

Object = dict[str, Any]

_DIRECTIVE = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder"
_DELETE_FROM = "$deleteFromPrimitiveList"
# The lists of the typed pod that are merged item by item. A patch replaces any other.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "resourceClaims": "name",
    "volumes": "name",
    "ports": "containerPort",
}
_GO_TYPES = {
    type(None): "%!s(<nil>)",
    bool: "bool",
    int: "int64",
    float: "float64",
    str: "string",
    dict: "map[string]interface {}",
}


def strategic_merge(original: Object, patch: Object) -> Object:
    if _DIRECTIVE in patch:
        if _directive(patch) == "delete":
            return {}
        return {key: value for key, value in patch.items() if key != _DIRECTIVE}
    merged = _retained(original, patch)
    orders = {name: patch[f"{_ORDER}/{name}"] for name in _MERGE_KEYS if f"{_ORDER}/{name}" in patch}
    for name, order in orders.items():
        _check_order(patch.get(name, []), order, _MERGE_KEYS[name])
    for key, value in patch.items():
        held = merged.get(key)
        if key.startswith((_RETAIN, _ORDER, _DELETE_FROM)):
            continue
        if isinstance(value, dict) and isinstance(held, dict):
            merged[key] = strategic_merge(held, value)
        elif isinstance(value, list) and isinstance(held, list):
            merged[key] = _merge_list(held, value, _MERGE_KEYS[key]) if key in _MERGE_KEYS else value
        elif _is_content(value):
            merged[key] = _content(value)
        else:
            merged.pop(key, None)
    for name in orders.keys() & merged.keys():
        merged[name] = _arranged(merged[name], orders[name], original.get(name, []), _MERGE_KEYS[name])
    return merged


def go_format(value: object) -> str:
    """A JSON value as Go's `%v` prints it in the API server's messages."""
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{go_format(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(go_format, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "<nil>" if value is None else str(value)


def _directive(patch: Object) -> str:
    directive = patch[_DIRECTIVE]
    if directive not in ("delete", "replace"):
        raise PatchError(f"unknown patch type: {go_format(directive)} in map: {go_format(patch)}")
    return str(directive)


def _retained(original: Object, patch: Object) -> Object:
    if _RETAIN not in patch:
        return dict(original)
    kept = patch[_RETAIN]
    given = (key for key, value in patch.items() if value is not None and not key.startswith("$"))
    if not isinstance(kept, list) or any(key not in kept for key in given):
        raise PatchError("invalid patch format of retainKeys")
    return {key: value for key, value in original.items() if key in kept}


def _is_content(value: object) -> bool:
    return value is not None and not (isinstance(value, dict) and _DIRECTIVE in value)


def _content(value: object) -> object:
    """Clean a value that has nothing to merge with, by dropping nulls and objects with a directive."""
    if isinstance(value, dict):
        return {key: _content(item) for key, item in value.items() if _is_content(item)}
    if isinstance(value, list):
        return [_content(item) for item in value if _is_content(item)]
    return value


def _object(item: object) -> Object:
    if not isinstance(item, dict):
        raise PatchError(f"list element types are not identical: {go_format(item)} is no object")
    return item


def _objects(items: object) -> list[Object]:
    """Check that a list holds objects. The original list can also come from a patch that repeats an item."""
    if not isinstance(items, list):
        raise PatchError(f"expected a []interface {{}}, but received a {_GO_TYPES.get(type(items))}")
    return list(map(_object, items))


def _key_of(item: object, key: str) -> object:
    if key not in (fields := _object(item)):
        raise PatchError(f"map: {go_format(item)} does not contain declared merge key: {key}")
    return fields[key]


def _merge_list(original: list[Object], patch: list[Any], key: str) -> list[Object]:
    original = _objects(original)
    changes = [item for item in patch if item is None or _is_content(item)]
    replaces = False
    for item in (item for item in patch if item not in changes):
        if item[_DIRECTIVE] == "merge":
            raise PatchError("merging lists cannot yet be specified in the patch")
        if _directive(item) == "replace":
            replaces = True
        else:
            gone = _key_of(item, key)
            original = [each for each in original if each.get(key) != gone]
    named = [_key_of(change, key) for change in changes]
    if replaces:
        return changes
    merged = list(original)
    for name, change in zip(named, changes, strict=True):
        position = next((index for index, each in enumerate(merged) if each.get(key) == name), None)
        if position is None:
            merged.append(change)
        else:
            merged[position] = strategic_merge(merged[position], change)
    return _arranged(merged, changes, original, key)


def _check_order(patch: object, order: object, key: str) -> None:
    if not isinstance(order, list) or not isinstance(patch, list):
        wrong = patch if isinstance(order, list) else order
        raise PatchError(f"expected a []interface {{}}, but received a {_GO_TYPES.get(type(wrong))}")
    remaining = iter([_key_of(item, key) for item in order])
    if order and not all(_key_of(item, key) in remaining for item in patch if _is_content(item)):
        lists = f"{go_format(patch)}\n doesn't match {_ORDER} list:\n{go_format(order)}"
        raise PatchError(f"The order in patch list:\n{lists}\n")


def _arranged(items: list[Object], order: list[Object], original: list[Object], key: str) -> list[Object]:
    """The items that `order` names follow it. Each other one goes before the first of those that it preceded.

    So a patch that lists two containers the other way round reorders them, and a new container comes first.
    """
    items, original = _objects(items), _objects(original)
    wanted, before = [each[key] for each in order], [each.get(key) for each in original]
    named = sorted(
        (each for each in items if each.get(key) in wanted), key=lambda each: wanted.index(each.get(key))
    )
    others = [each for each in items if each.get(key) not in wanted]
    arranged = []
    for item in named:
        name = item.get(key)
        preceding = before[: before.index(name)] if name in before else []
        while others and others[0].get(key) in preceding:
            arranged.append(others.pop(0))
        arranged.append(item)
    return arranged + others
