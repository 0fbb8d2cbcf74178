"""A kernel's arguments on their way into HBM, and its results on their way back to the caller."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ....arrays import is_array, is_torch
from ..dtypes import Array
from ..errors import Rule, SimulationError, describe, refuse, warn
from ..run import Run
from ..tensors.operand import Operand
from ..tensors.tensor import NkiTensor
from ..trace.events import MemoryRegion, Trace
from . import host, torch_calls
from .containers import converted
from .outputs import check_initialised


class _Input(NamedTuple):
    original: Any  # the caller's array, of any framework
    array: Array  # the same memory, as NumPy sees it
    tensor: NkiTensor  # the copy in HBM


class Arguments:
    """The caller's arrays and their copies in HBM. Two that show the same memory in the same way are one tensor."""

    def __init__(self, run: Run, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._run = run
        self._inputs: dict[tuple[Any, ...], _Input] = {}
        self._torch_inputs: list[Any] = []  # all of them: two that share memory may differ in their history
        self._updates: list[tuple[Any, Any]] = []
        names = _positional_names(function)
        self.args = tuple(
            self._wrap(value, names[i] if i < len(names) else f"args[{i}]") for i, value in enumerate(args)
        )
        self.kwargs = {name: self._wrap(value, name) for name, value in kwargs.items()}

    def _wrap(self, value: Any, name: str) -> Any:
        wrapped = converted(value, name, is_array, self._to_hbm)
        if wrapped is not value and not is_array(value):  # it made a constant of a tuple: aws-neuron/nkipy PR 81
            problem = f"{name} holds arrays, but AWS's compiler is known to take one only as an argument of its own"
            warn(Rule.LAUNCH, problem, "give each array a parameter, and group the tensors inside the kernel")
        return wrapped

    def _to_hbm(self, value: Any, name: str) -> NkiTensor:
        array = host.as_numpy(value, name)
        if is_torch(value):
            self._torch_inputs.append(value)
        key = (array.ctypes.data, array.shape, array.strides, array.dtype, array.flags.writeable)
        if key not in self._inputs:
            buffer = MemoryRegion.shared_hbm if self._run.programs > 1 else MemoryRegion.private_hbm
            self._inputs[key] = _Input(value, array, host.to_hbm(self._run, value, buffer, name))
        return self._inputs[key].tensor

    def unload(self, returned: Any, trace: Trace) -> Any:
        """Check every output, and give the kernel's result. The caller's arrays wait for ``write_back``."""

        def to_host(tensor: NkiTensor, as_torch: bool) -> Any:
            output = Operand("output", tensor)
            if tensor.buffer is not MemoryRegion.shared_hbm and tensor._owner is not self._run:
                problem = f"{trace.kernel} returns a tensor in {tensor.buffer.value}"
                way_out = "allocate outputs with buffer=nl.shared_hbm, and store into them with nisa.dma_copy"
                raise SimulationError(describe(Rule.LAUNCH, problem, way_out, tensor._allocation.site))
            check_initialised(output, trace.kernel)
            trace.results.append(output.region)
            values = host.to_host(output.array[0], tensor.dtype, as_torch)
            return torch_calls.without_gradient(values, self._torch_inputs, trace.kernel) if as_torch else values

        if isinstance(returned, Iterator | set | frozenset):  # a generator's body has not even run
            refuse(Rule.LAUNCH, f"{trace.kernel} returns a {type(returned).__name__}", "return a tuple or a list")
        result = converted(returned, "", _is_tensor, lambda tensor, _: to_host(tensor, bool(self._torch_inputs)))
        written = [each for each in self._inputs.values() if each.tensor._memory.written]
        for each in written:
            self._check_writable(each)
        self._updates = [(each.original, to_host(each.tensor, is_torch(each.original))) for each in written]
        inputs = [each.tensor._allocation for each in self._inputs.values()]
        self._run.deferred.check([*inputs, *(output.allocation for output in trace.results)])
        if returned is None and self._inputs and not written:
            problem = f"{trace.kernel} returns nothing and writes no argument, so it will not compile (NCC_INKI003)"
            warn(Rule.LAUNCH, problem, "return the shared_hbm tensors that hold its results")
        return result

    def write_back(self) -> None:
        """Update the arguments that the kernel wrote."""
        for original, values in self._updates:
            host.write_back(original, values)

    def _check_writable(self, written: _Input) -> None:
        name = written.tensor.name
        way_out = "pass a copy"
        if not written.array.flags.writeable:
            refuse(Rule.LAUNCH, f"the kernel writes to {name}, which is read-only", f"pass a copy, np.array({name})")
        if _overlaps_itself(written.array):
            refuse(Rule.LAUNCH, f"the kernel writes to {name}, whose elements share memory", way_out)
        for other in self._inputs.values():
            if other is not written and np.shares_memory(written.array, other.array):
                problem = f"the kernel writes to {name}, which shares memory with {other.tensor.name}"
                refuse(
                    Rule.LAUNCH, problem, "pass a copy of one, or pass the whole array once and slice it in the kernel"
                )


def _is_tensor(value: object) -> bool:
    return isinstance(value, NkiTensor)


def _overlaps_itself(array: Array) -> bool:
    """Whether some axis steps less far than the axes inside it reach, as in a broadcast or a sliding window."""
    reach = array.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _positional_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
