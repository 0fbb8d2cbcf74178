"""Tensors that start with known contents."""

import os
from collections.abc import Sequence

import numpy as np

from ..isa.copies import constant, memset
from ..isa.dma import dma_copy
from ..machine.dtypes import INTEGERS, STORAGE, Array, checked_dtype
from ..machine.errors import Rule, refuse
from ..machine.launching import host
from ..machine.run import current, warn_or_refuse
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.indirect_operands import shape_of
from ..machine.tensors.layout import whole
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import MemoryRegion

_SBUF = MemoryRegion.sbuf


def full(
    shape: Sequence[int], fill_value: float, dtype: str, buffer: MemoryRegion = _SBUF, name: str = ""
) -> NkiTensor:
    tile = ndarray(shape, dtype, buffer, name)
    is_whole = dtype in INTEGERS and isinstance(fill_value, float) and fill_value.is_integer()
    value = int(fill_value) if is_whole else fill_value
    if tile._allocation.on_chip:
        memset(tile, value)
    else:
        dma_copy(tile, shared_constant(np.broadcast_to(constant("fill_value", value, dtype), tile.shape)))
    return tile


def zeros(shape: Sequence[int], dtype: str, buffer: MemoryRegion = _SBUF, name: str = "") -> NkiTensor:
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Sequence[int], dtype: str, buffer: MemoryRegion = _SBUF, name: str = "") -> NkiTensor:
    return full(shape, 1, dtype, buffer, name)


def zeros_like(x: NkiTensor, dtype: str | None = None, buffer: MemoryRegion | None = None, name: str = "") -> NkiTensor:
    return zeros(shape_of("x", x), dtype or x.dtype, buffer or _SBUF, name)


def shared_constant(constant: Array | NkiTensor | str | os.PathLike[str]) -> NkiTensor:
    """An array, or a ``.npy`` file, as a tensor in HBM."""
    # An array inside a dict or a record that was passed to the kernel has become a tensor on its way in.
    if isinstance(constant, NkiTensor) and constant._owner is current().run and not constant._memory.written:
        problem = (
            f"constant is {constant.name or 'a tensor'}, which is in HBM already and is no constant to the compiler"
        )
        warn_or_refuse(Rule.ARGUMENT, problem, "use the tensor as it is")
        return constant
    array = np.load(constant) if isinstance(constant, str | os.PathLike) else constant
    if not isinstance(array, np.ndarray):
        refuse(Rule.ARGUMENT, f"constant is a {type(array).__name__}", "pass a NumPy array or the path of a .npy file")
    return host.to_hbm(current().run, array, MemoryRegion.shared_hbm, "constant")


def shared_identity_matrix(n: int, dtype: str = "uint8", dst: NkiTensor | None = None) -> NkiTensor:
    """An identity matrix in SBUF."""
    n = whole(n, "n")
    tile = ndarray((n, n), dtype) if dst is None else dst
    dma_copy(tile, shared_constant(np.eye(n).astype(STORAGE[checked_dtype(dtype)])))
    return tile
