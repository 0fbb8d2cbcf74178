"""Reaching the tensors inside a kernel's arguments and results, however they are nested."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from ..tensors.objects import NKIObject

Convert = Callable[[Any, str], Any]


def converted(value: Any, name: str, is_leaf: Callable[[Any], bool], convert: Convert) -> Any:
    """``value`` with each leaf converted. ``convert`` also gets the leaf's name, such as ``weights.layers[0]``.

    A container is never changed. One that holds a leaf is rebuilt with its own type, and any other is kept as it is.
    """
    entered: set[int] = set()

    def visit(item: Any, path: str) -> Any:
        if is_leaf(item):
            return convert(item, path)
        if id(item) in entered:  # it contains itself
            return item
        entered.add(id(item))
        changes = {}
        for key, part, suffix in _parts(item):
            new = visit(part, path + suffix)
            if new is not part:
                changes[key] = new
        entered.remove(id(item))
        return _rebuilt(item, changes) if changes else item

    return visit(value, name)


def _parts(item: Any) -> list[tuple[Any, Any, str]]:
    """For each thing in a container: its key, the thing, and what it adds to the container's name."""
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return [(index, item[index], f".{field}") for index, field in enumerate(item._fields)]
    if isinstance(item, tuple | list | deque):
        if set(map(type, item)) <= {int}:  # such as a list of all ranks, which every rank is given
            return []
        return [(index, part, f"[{index}]") for index, part in enumerate(item)]
    if isinstance(item, Mapping):
        return [(key, part, f"[{key!r}]") for key, part in item.items()]
    is_dataclass = dataclasses.is_dataclass(item) and not isinstance(item, type)
    if not is_dataclass and not isinstance(item, NKIObject | SimpleNamespace):
        return []
    declared = [field.name for field in dataclasses.fields(item)] if is_dataclass else []
    names = dict.fromkeys([*declared, *getattr(item, "__dict__", ())])
    return [(field, getattr(item, field, None), f".{field}") for field in names]


def _rebuilt(item: Any, changes: dict[Any, Any]) -> Any:
    if isinstance(item, tuple):
        return tuple.__new__(type(item), [changes.get(index, part) for index, part in enumerate(item)])
    if isinstance(item, Mapping) and not isinstance(item, dict):
        return {**item, **changes}  # it may be read-only, and its copy may share its storage
    result = copy.copy(item)  # without running an initialiser, which may expect the other kind of tensor
    for key, part in changes.items():
        if isinstance(result, list | deque | dict):
            result[key] = part
        else:
            object.__setattr__(result, key, part)  # it may be frozen
    return result
