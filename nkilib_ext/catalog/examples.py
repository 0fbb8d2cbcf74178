"""What the catalogue says of a function of ``block`` or ``ops``: its twin, and calls that show it at work."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..sim.machine.dtypes import STORAGE, Array
from .device import Invocation, call_and_store, register
from .entry import KIB, Arguments
from .expectations import first_difference, last_place, outside_of

__all__ = ["KIB", "BlockEntry", "Example", "OpEntry", "Tensor", "bernoulli", "empty", "integers", "normal", "uniform"]
Shape = tuple[int, ...]


class Tensor(NamedTuple):
    """An argument whose data is drawn only when the call is made."""

    shape: Shape
    dtype: str
    draw: Callable[[np.random.Generator, Shape], ArrayLike]

    def array(self, rng: np.random.Generator) -> Array:
        return np.asarray(self.draw(rng, self.shape)).astype(STORAGE[self.dtype])

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.shape))} {self.dtype}"


def normal(shape: Shape, dtype: str = "float32") -> Tensor:
    return Tensor(shape, dtype, lambda rng, shape: rng.standard_normal(shape, np.float32))


def uniform(shape: Shape, low: float = 0, high: float = 1, dtype: str = "float32") -> Tensor:
    return Tensor(shape, dtype, lambda rng, shape: rng.uniform(low, high, shape))


def integers(shape: Shape, low: int, high: int, dtype: str = "int32") -> Tensor:
    """From ``low`` to ``high - 1``."""
    return Tensor(shape, dtype, lambda rng, shape: rng.integers(low, high, shape))


def bernoulli(shape: Shape, share: float, dtype: str = "uint8") -> Tensor:
    """That share of ones, among zeros."""
    return Tensor(shape, dtype, lambda rng, shape: rng.random(shape) < share)


def empty(shape: Shape, dtype: str = "float32") -> Tensor:
    """An output. It starts as junk, so that an element which is never written shows."""
    return integers(shape, 64, 128, dtype)


class Example:
    """A call's arguments by name, as in ``Example(x=normal((3, 1000)), k=20)``."""

    def __init__(self, note: str = "", /, **arguments: Any) -> None:
        self.note = note  # what is special in the data
        self.arguments = arguments

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def drawn(self, seed: int = 0) -> dict[str, Any]:
        """The arguments, with an array for each ``Tensor``."""
        rng = np.random.default_rng(seed)
        return {name: each.array(rng) if isinstance(each, Tensor) else each for name, each in self.arguments.items()}

    def __repr__(self) -> str:
        words = [f"{name}={getattr(each, '__name__', each)}" for name, each in self.arguments.items()]
        return ", ".join(filter(None, [*words, self.note]))


@dataclass(frozen=True)
class LayerEntry(ABC):
    """One function, for ``selftest``, the benchmark, the tests and the API page."""

    layer: ClassVar[str]
    function: Callable[..., Any]
    twin: Callable[..., Any]
    examples: tuple[Example, ...]  # small and awkward: `selftest` and the tests run them
    benchmarks: tuple[Example, ...] = ()  # of the sizes that users bring
    # Without it results equal the twin's, as numbers. With it floats may be off by this share of the largest finite
    # magnitude in their output, and by one last place.
    tolerance: float | None = None

    @property
    def name(self) -> str:
        return f"{self.layer}.{self.twin.__name__}"

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(getattr(self.function, "func", self.function))  # AWS's kernels keep it there

    @abstractmethod
    def launch(self, arguments: Arguments) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A kernel that makes the call and returns the outputs, and its arguments: arrays and plain constants."""

    @abstractmethod
    def expected(self, arguments: Arguments) -> Mapping[str, Array]:
        """What that kernel should return, by the twin, under the names to use in a message."""

    def _by_twin(self, known: Arguments) -> tuple[Any, ...]:
        named = {name: known[name] for name in inspect.signature(self.twin).parameters if name in known}
        results = self.twin(**_with_copies(named))
        return results if isinstance(results, tuple) else (results,)

    def mismatch(self, arguments: Arguments, results: Sequence[Array]) -> str | None:
        """How the results differ from the twin's, or None if they agree."""
        wanted_results = self.expected(arguments)
        if len(results) != len(wanted_results):
            return f"the kernel gave {len(results)} output(s), expected {len(wanted_results)}"
        for (name, wanted), got in zip(wanted_results.items(), results, strict=True):
            if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                return f"{name} is {got.shape} {got.dtype}, expected {wanted.shape} {wanted.dtype}"
            if problem := first_difference(name, got, wanted, outside_of(self._allowed_error(wanted), got, wanted)):
                return problem
        return None

    def _allowed_error(self, wanted: Array) -> ArrayLike:
        if self.tolerance is None or wanted.dtype.kind in "iu":
            return 0
        finite = np.nan_to_num(wanted.astype(np.float64), nan=0, posinf=0, neginf=0)
        return self.tolerance * float(np.abs(finite).max()) + last_place(finite, wanted.dtype)


def _with_copies(arguments: Arguments) -> dict[str, Any]:
    """For a callee that may work in place."""
    return {name: each.copy() if isinstance(each, np.ndarray) else each for name, each in arguments.items()}


@dataclass(frozen=True)
class OpEntry(LayerEntry):
    """An op is a kernel already, and its twin takes the same arguments."""

    layer = "ops"

    def launch(self, arguments: Arguments) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        bound = self.signature.bind(**_with_copies(arguments))
        bound.apply_defaults()
        return self.function, bound.args

    def expected(self, arguments: Arguments) -> Mapping[str, Array]:
        return {f"result {index}": np.asarray(each) for index, each in enumerate(self._by_twin(arguments))}


@dataclass(frozen=True, kw_only=True)
class BlockEntry(LayerEntry):
    """A function on tiles.

    Its twin gets whatever it names: an argument, an output's old contents, the first output's ``dtype``, or something
    that only the destination tells the function, such as ``k``, which the example then gives as well.
    """

    layer = "block"
    outputs: tuple[str, ...]  # in the order that the twin returns them
    scratch_bytes: int | Callable[[Example], int]  # the most SBUF a lane that it takes from alloc
    in_hbm: tuple[str, ...] = ()

    def tensors(self, arguments: Arguments) -> dict[str, Array]:
        """The outputs that this call has, and then the inputs."""
        names = dict.fromkeys([*self.outputs, *self.signature.parameters])
        return {name: arguments[name] for name in names if isinstance(arguments.get(name), np.ndarray)}

    def key(self, arguments: Arguments) -> str:
        """Register the call, and give the key for ``device.issue``."""
        parameters, tensors = list(self.signature.parameters), self.tensors(arguments)
        known = {name: each.default for name, each in self.signature.parameters.items()}
        known |= {**arguments, **dict.fromkeys(tensors)}
        call = Invocation(
            function=self.function,
            arguments=tuple(known[name] for name in parameters),
            tile_positions=tuple(map(parameters.index, tensors)),
            outputs=sum(name in self.outputs for name in tensors),
            alloc_position=parameters.index("alloc") if "alloc" in parameters else None,
            in_hbm=tuple(index for index, name in enumerate(tensors) if name in self.in_hbm),
        )
        return register(call)

    def launch(self, arguments: Arguments) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return call_and_store, (self.key(arguments), *self.tensors(arguments).values())

    def expected(self, arguments: Arguments) -> Mapping[str, Array]:
        results = self._by_twin({"dtype": arguments[self.outputs[0]].dtype, **arguments})
        by_name = zip(self.outputs, results, strict=True)
        return {name: _laid_over(arguments[name], each) for name, each in by_name if arguments.get(name) is not None}


def _laid_over(tile: Array, result: ArrayLike) -> Array:
    """A twin may give a tile as a flat sequence, and a column as its one value."""
    array = np.asarray(result).astype(tile.dtype)
    return array.reshape(tile.shape) if array.size == tile.size else np.broadcast_to(array, tile.shape)
