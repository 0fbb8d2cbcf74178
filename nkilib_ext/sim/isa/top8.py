"""The Vector Engine's search for the eight largest elements of each lane."""

from collections.abc import Iterable

import numpy as np

from ..machine.dtypes import STORAGE, Array
from ..machine.errors import Rule, refuse
from ..machine.operand import Marks, Operand, first_marks, record
from ..machine.tensor import NkiTensor
from . import rules

_MISSING = -1  # all ones, once it is stored unsigned


def _searched(role: str, tensor: NkiTensor, rank: int) -> Operand:
    data = rules.tile(role, tensor, rank)
    if not 8 <= data.count <= 16384:
        refuse(Rule.SIZE, f"{data} must have 8 to 16384 elements a lane", "pad it with -inf, or split it")
    return data


def _eight(role: str, tensor: NkiTensor, data: Operand, rank: int = 3) -> Operand:
    operand = rules.tile(role, tensor, rank)
    if (operand.lanes, operand.count) != (data.lanes, 8):
        refuse(Rule.SIZE, f"{operand} must hold 8 elements for each lane of {data}", f"pass a ({data.lanes}, 8) tile")
    return operand


def _indices(role: str, tensor: NkiTensor, data: Operand) -> Operand:
    operand = _eight(role, tensor, data)
    rules.dtype_in(operand, ("uint16", "uint32"))
    return operand


def _match(data: Operand, wanted: Operand, slots: Iterable[int]) -> tuple[Array, Array, Marks]:
    """Give each slot in turn its first match that is still free. Returns the positions, the matched, and the marks."""
    rules.same_start([data, wanted])
    values, targets = data.floats(), wanted.floats()
    positions, taken = np.empty((data.lanes, 8), np.int64), np.zeros(values.shape, np.bool_)
    lanes = np.arange(data.lanes)
    for slot in slots:
        matches = (values == targets[:, slot, None]) & ~taken
        first = matches.argmax(axis=1)
        found = matches[lanes, first]
        positions[:, slot] = np.where(found, first, _MISSING)
        taken[lanes, first] |= found
    return positions, taken, first_marks([data.lane_marks(), wanted.lane_marks()])


def max8(dst: NkiTensor, src: NkiTensor, name: str | None = None) -> None:
    """The eight largest elements of each lane, descending."""
    data = _searched("src", src, 3)
    out = _eight("dst", dst, data, rank=2)
    out.write_cast(np.sort(data.floats(), axis=1)[:, :-9:-1], data.lane_marks())
    record("max8", "vector", [out], [data])


def nc_find_index8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, name: str | None = None) -> None:
    """Where each of eight values stands in its lane. Repeated values take successive matches."""
    searched = _searched("data", data, 3)
    out, wanted = _indices("dst", dst, searched), _eight("vals", vals, searched)
    positions, _, marks = _match(searched, wanted, range(8))
    out.write(positions.astype(STORAGE[out.dtype]), marks)
    record("nc_find_index8", "vector", [out], [searched, wanted])


def nc_match_replace8(
    dst: NkiTensor,
    data: NkiTensor,
    vals: NkiTensor,
    imm: float,
    dst_idx: NkiTensor | None = None,
    name: str | None = None,
) -> None:
    """Replace one match of each of eight values. Repeated values fill ``dst_idx`` from its end."""
    searched = _searched("data", data, 5)
    outputs, wanted = [rules.tile("dst", dst, 5)], _eight("vals", vals, searched)
    rules.elementwise(outputs[0], searched)
    replacement = np.float32(rules.number("imm", imm))
    if dst_idx is not None:
        outputs.append(_indices("dst_idx", dst_idx, searched))
    positions, taken, marks = _match(searched, wanted, reversed(range(8)))
    outputs[0].write_cast(np.where(taken, replacement, searched.floats()), marks)
    if dst_idx is not None:
        outputs[1].write(positions.astype(STORAGE[outputs[1].dtype]), marks)
    record("nc_match_replace8", "vector", outputs, [searched, wanted])
