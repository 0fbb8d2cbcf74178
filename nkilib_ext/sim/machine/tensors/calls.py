"""What a call of an instruction fixes at trace time, in a form that two iterations of a loop can be compared by."""

from collections.abc import Hashable
from enum import Enum
from typing import Any

import numpy as np

from ..regions import Allocation
from ..run import current
from .chosen_columns import ColumnsView
from .indirect_views import IndirectView
from .scalars import RunTimeInteger
from .tensor import NkiTensor


def fingerprint(name: str, args: list[Any], kwargs: dict[str, Any]) -> Hashable:
    return name, _of(args), tuple([(key, _of(value)) for key, value in kwargs.items()])


def _of(value: object) -> Hashable:
    if isinstance(value, IndirectView):
        return _of(value._unmoved), _of(value._indirection)
    if isinstance(value, ColumnsView):
        return _of(value._table), _of(value._index), value.shape
    if isinstance(value, NkiTensor):
        return _place(value._allocation), value._layout, value.dtype
    if isinstance(value, RunTimeInteger):
        return _of(value._cell)
    if isinstance(value, list | tuple):
        return tuple([_of(each) for each in value])
    if isinstance(value, int | float | np.number):
        return str(value)  # so that NaN equals itself
    if isinstance(value, Enum) or callable(value):
        return getattr(value, "__name__", value)
    return None  # a label, for example, changes no result


def _place(allocation: Allocation) -> Hashable:
    """The n-th tensor that each call of a body allocates is one tensor on a device."""
    visit = allocation.visit or current().visit  # a tensor that the cores share belongs to no one visit
    while visit is not None and allocation not in visit.allocated:
        visit = visit.outer
    return allocation if visit is None else (visit.body, visit.allocated[allocation])
