"""What the catalogue says of a primitive. ``docs/contributing.md`` has the recipe for writing an entry."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import reference
from ..sim.machine.dtypes import FLOATS, STORAGE, Array
from .calls import DEFAULT, AsTile, Call

Arguments = Mapping[str, Any]
KIB = 1024
FLOAT_DTYPES = ("float32", "bfloat16", "float16", "float8_e4m3", "float8_e5m2")
INTEGER_DTYPES = ("int32", "uint32", "int16", "uint16", "int8", "uint8")


class Form(NamedTuple):
    """A tile's shape and dtype."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def lanes(self) -> int:
        return self.shape[0]

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    def but(self, lanes: int | None = None, free: tuple[int, ...] | None = None, dtype: str | None = None) -> "Form":
        return Form((self.lanes if lanes is None else lanes, *(free or self.shape[1:])), dtype or self.dtype)

    def zeros(self) -> Array:
        return np.zeros(self.shape, bool if self.dtype == "bool" else STORAGE[self.dtype])

    def __str__(self) -> str:
        return f"{self.shape} {self.dtype}"


@dataclass(frozen=True)
class Operand:
    """A parameter that takes a tile. A call may still leave it to its default, or give it a number or a tuple."""

    name: str
    form: Callable[["Case"], Form]
    sample: Callable[[np.random.Generator, Form, "Case"], Array]
    may_be_in_hbm: bool = False
    is_opaque: bool = False  # handed on unread, as the src of branch is, so that no shape or memory is wrong


@dataclass(frozen=True)
class Engine:
    """An engine that a caller can opt into. An entry lists one twice if it treats two kinds of call differently."""

    name: str
    takes: Callable[["Case"], bool]
    exactness: str  # what the caller gives up, as `explain` prints it


@dataclass(frozen=True)
class Baseline:
    """The same job by hand, on 128 lanes: device code whose parameters are named as the primitive's are."""

    name: str
    function: Callable[..., None]
    applies: Callable[["Case"], bool]
    is_expert: bool = False  # the best known way, where the others are the plain way
    # What it computes, if that is another call that costs as much by hand, as all_reduce is for reduce
    computes: Callable[["Case"], Call] | None = None


@dataclass(frozen=True)
class Job:
    """A call that the benchmark prices on 128 lanes, on every engine that takes it."""

    label: str = ""  # follows the primitive's name
    arguments: Arguments = field(default_factory=dict)
    dtype: str = "float32"


@dataclass(frozen=True)
class Picture:
    """A call whose instructions the manual draws, in ``docs/pictures``."""

    file: str
    title: str
    columns: int


@dataclass(frozen=True)
class Entry:
    """One primitive, for ``explain``, ``selftest``, the benchmark, the tests and the API page."""

    function: Callable[..., None]
    # The parameters that take tiles. `values`, `keys`, `flags` and `indices` in parts.py give each its sample data.
    outputs: tuple[Operand, ...]
    inputs: tuple[Operand, ...]  # the first is the main one: a case's tile is its form
    scratch_bytes: int | Callable[[Form], int]  # the most SBUF a lane that it takes from alloc, as its docstring says
    # Arguments worth checking on a tile. They must be valid for every number of lanes from 1 to 128.
    # An `AsTile` passes an optional operand, such as mask, as a tile, or changes an operand's form.
    cases: Callable[[Form], Iterable[Arguments]] = lambda tile: [{}]
    # Values for the required parameters, and for what only dst tells the primitive, such as topk's k
    defaults: Arguments | Callable[[Form, Arguments], Arguments] = field(default_factory=dict)
    dtypes: tuple[str, ...] = FLOAT_DTYPES + INTEGER_DTYPES  # of the main tile, the usual one first
    nearest_tile: Callable[[Form], Form] = lambda tile: tile  # for a primitive that does not take every shape
    # None if results equal the reference's bit for bit. Otherwise they are compared as numbers, and may be off by
    # this many float32 roundings of what the reference gives for the magnitudes of the inputs.
    tolerance: Callable[["Case"], int] | None = None
    engines: tuple[Engine, ...] = ()  # a test checks that each refuses the calls that it does not take
    baselines: tuple[Baseline, ...] = ()
    jobs: tuple[Job, ...] = (Job(),)
    # Bad arguments for 128 lanes, and a pattern of their error.
    # The tests try wrong operands, width, mask, op and engine by themselves.
    misuses: tuple[tuple[Arguments, str], ...] = ()
    picture: Picture | None = None
    # Stands in for the function of the same name in `reference`, if that cannot be called by its parameters' names
    twin: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def reference(self) -> Callable[..., Any]:
        function: Callable[..., Any] = self.twin or getattr(reference, self.name)
        return function

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @property
    def engine_names(self) -> list[str]:
        if "engine" not in self.parameters:
            return [DEFAULT]
        return list(dict.fromkeys([DEFAULT, "vector", *(engine.name for engine in self.engines)]))

    def defaults_for(self, tile: Form, given: Arguments) -> Arguments:
        return self.defaults(tile, given) if callable(self.defaults) else self.defaults

    @functools.cached_property
    def argument_names(self) -> list[str]:
        """What a ``Call`` of this primitive may be given."""
        told_by_dst = self.defaults_for(Form((1, 1), self.dtypes[0]), {})
        not_arguments = ("engine", "alloc", *(main.name for main in self.inputs[:1]))
        names = dict.fromkeys([*self.parameters, *told_by_dst, "dst_dtype"])
        return [name for name in names if name not in not_arguments]


@dataclass(frozen=True)
class Family:
    """A section of the API page."""

    title: str
    position: int  # in the manual
    entries: tuple[Entry, ...]
    helpers: tuple[Callable[..., Any], ...] = ()  # public names that belong here, but have no such entry


class Case:
    """A call on a main tile of some form. ``case["width"]`` is an argument, with the defaults filled in."""

    def __init__(self, entry: Entry, call: Call, tile: Form) -> None:
        for name in call.arguments:
            if name not in entry.argument_names:
                raise ValueError(f"{entry.name} takes no {name}")
        if call.engine != DEFAULT and "engine" not in entry.parameters:
            raise ValueError(f"{entry.name} takes no engine")
        self.entry, self.call, self.tile, self.engine = entry, call, tile, call.engine
        optional = {name: each.default for name, each in entry.parameters.items() if each.default is not each.empty}
        self.arguments = {**optional, **entry.defaults_for(tile, call.arguments), **call.arguments}

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def __repr__(self) -> str:
        return f"{self.call} on {self.tile}"

    def is_tile(self, name: str) -> bool:
        """Whether this call passes that operand as a tile."""
        return isinstance(self.arguments.get(name, AsTile()), AsTile | np.ndarray)

    @property
    def operands(self) -> list[Operand]:
        """The tiles of this call: the outputs first, and then the inputs."""
        return [each for each in (*self.entry.outputs, *self.entry.inputs) if self.is_tile(each.name)]

    def form(self, operand: Operand) -> Form:
        given = self.arguments.get(operand.name, AsTile())
        if isinstance(given, np.ndarray):
            return Form(given.shape, given.dtype.name)
        form = operand.form(self)
        if given.wide is not None:
            form = form.but(free=self.tile.shape[1:] if given.wide else (1,))
        if operand is self.entry.outputs[0]:
            form = form.but(dtype=self.arguments.get("dst_dtype"))
        return form.but(dtype=given.dtype)

    @property
    def opted_engine(self) -> Engine | None:
        """What the entry says of this call on its engine; ``None`` for the default, or if the engine refuses."""
        return next((each for each in self.entry.engines if each.name == self.engine and each.takes(self)), None)

    @property
    def is_taken(self) -> bool:
        """Whether the engine takes this call."""
        return self.engine in (DEFAULT, "vector") or self.opted_engine is not None

    def on_engine(self, name: str) -> "Case":
        return Case(self.entry, self.call.but(engine=name), self.tile)

    def on_each_engine(self) -> list["Case"]:
        """This call on the default engine, and on each that can be opted into and takes it."""
        cases = [self.on_engine(name) for name in self.entry.engine_names if name != "vector"]
        return [case for case in cases if case.is_taken]
