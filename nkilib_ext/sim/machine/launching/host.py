"""The arrays of any framework on their way into and out of a simulation."""

import math
from typing import Any

import numpy as np

from .... import arrays
from ....arrays import is_torch
from ..dtypes import STORAGE, UNSIGNED_OF_SIZE, Array
from ..errors import Rule, refuse
from ..run import Run
from ..tensors.allocator import hbm_tensor
from ..tensors.tensor import NkiTensor
from ..trace.events import MemoryRegion
from . import torch_calls

_NARROWER = {"float64": "float32", "int64": "int32", "uint64": "uint32"}


def _dtype(value: Any, name: str) -> str:
    dtype: str = str(value.dtype).removeprefix("torch.") if is_torch(value) else value.dtype.name
    # One int64 can become a scalar. More are nearly always NumPy's or PyTorch's default, passed by mistake.
    if dtype not in STORAGE or (dtype == "int64" and math.prod(value.shape) > 1):
        narrower = _NARROWER.get(dtype, "float32")
        call = f".to(torch.{narrower})" if is_torch(value) else f".astype(np.{narrower})"
        refuse(Rule.DTYPE, f"{name} is {dtype}, which a NeuronCore lacks", f"cast it with {name}{call}")
    return dtype


def as_numpy(value: Any, name: str) -> Array:
    """The memory of an array that a NeuronCore can take, without a copy."""
    _dtype(value, name)
    if is_torch(value) and value.device.type != "cpu":
        refuse(Rule.LAUNCH, f"{name} is on {value.device}", "move it with .cpu()")
    return arrays.as_numpy(value)


def to_hbm(run: Run, value: Any, buffer: MemoryRegion, name: str) -> NkiTensor:
    """A copy of an array in HBM: the caller's own is written only once the whole run has succeeded."""
    dtype, shape = _dtype(value, name), tuple(value.shape) or (1,)
    if 0 in shape:
        refuse(Rule.SIZE, f"{name} has the empty shape {shape}", "give every axis at least one element")
    tensor = hbm_tensor(run, shape, dtype, buffer, name)
    tensor._memory.data.view(STORAGE[dtype]).reshape(shape)[...] = as_numpy(value, name)
    tensor._memory.mark_all_clean()
    return tensor


def to_host(array: Array, dtype: str, as_torch: bool) -> Any:
    if not as_torch:
        return array.astype(np.bool_) if dtype == "bool" else array.copy()
    import torch

    integers = array.view(UNSIGNED_OF_SIZE[array.itemsize]).astype(f"int{8 * array.itemsize}")
    return torch.from_numpy(integers).view(getattr(torch, "float32" if dtype == "tfloat32" else dtype))


def write_back(value: Any, result: Any) -> None:
    if is_torch(value):
        torch_calls.overwrite(value, result)
    else:
        value[...] = result.reshape(value.shape)
