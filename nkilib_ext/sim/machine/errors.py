"""The simulator's rules, and the error that names one together with the user's line and the way out."""

import contextlib
import functools
import linecache
import os
import sys
import warnings
from collections import defaultdict
from contextvars import ContextVar
from enum import Enum
from types import FrameType, TracebackType
from typing import Any, NamedTuple, NoReturn

from ...warning import SimulationWarning

_SIM = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PACKAGE = os.path.dirname(os.path.dirname(_SIM)) + os.sep
_LAYERS = ("primitives", "block", "ops")
_LAUNCHERS = (os.path.join(_PACKAGE, "backend.py"), os.path.join(_PACKAGE, "profiler", ""), contextlib.__file__)
_DYNAMO = os.path.join("torch", "_dynamo", "eval_frame.py")  # see torch_calls.py
_CALLS_THE_KERNEL = "_run_program"  # in launch.py


class Rule(Enum):
    """Everything that the simulator refuses, in the words that its errors use."""

    START_LANE = "an instruction on 1-32 lanes starts on lane 0, 32, 64 or 96; on 33-64, on 0 or 64; on more, on 0"
    SAME_START = "the SBUF inputs of one instruction start on the same lane"
    BUFFER = "each operand lies in a memory that the instruction can reach"
    DTYPE = "each operand has a dtype that the instruction takes"
    RANK = "each operand has no more axes than the instruction takes"
    SIZE = "operands agree in lanes and in elements a lane, within the instruction's limits; nothing broadcasts"
    RANGE = "a view stays inside its tensor"
    ALIGNMENT = "a tile or view starts, steps and ends on whole elements of its dtype"
    LANE_STRIDE = "axis 0 of an on-chip view is a run of neighbouring lanes"
    LAYOUT = "a view is one strided pattern over its storage"
    SHUFFLE_MASK = "a shuffle mask is 32 integers, each 0-31 or 255, that name only lanes of src"
    OVERLAP = "dst overlaps an input only at the same columns"
    CAPACITY = "the tiles that are live together fit their memory"
    PLACEMENT = "the tiles of one memory are all placed by address=, or all by the compiler"
    ACCUMULATE = "a matmul accumulates only onto what a matmul wrote"
    ENGINE = "an instruction runs on an engine, and a target, that has it"
    ARGUMENT = "each argument is of a kind that NKI documents"
    UNINITIALISED = "a kernel's outputs hold only data that was written"
    LAUNCH = "a kernel runs under nki.simulate, takes arrays, and returns shared_hbm tensors of its own run"
    PYTHON_VALUE = "tiles and scalars have values only when the kernel runs, so Python and NumPy cannot look at them"
    TRACED_ONCE = "the body of a run-time loop or branch is traced once, so state passes through it only in tensors"
    NAME = "a kernel uses only names that NKI has"
    RACE = "between barriers, a core neither reads nor changes what the other core writes"
    SAME_BRANCHES = "both cores take the same run-time branches, and run each run-time loop equally often"
    DEADLOCK = "every core that takes part in a barrier, an exchange or a collective reaches it"
    DIFFERS_ON_DEVICE = "a kernel avoids what is known to give another result on a device"
    NAN = "with trap_nan=True, no NaN that the kernel makes reaches an output"
    SPREAD_NAN = "a primitive that multiplies by ones and zeros gets no infinity or NaN that a result should leave out"
    LARGE_INTEGER = "integers that pass through float32 stay within 2**24"
    LIMIT = "a launch stays within the simulator's limits on size"
    NOT_MODELLED = "the embedded simulator refuses what it does not model"


class Site(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quoted(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self}\n    {text}" if text else str(self)


class Caller(NamedTuple):
    """How the user's code reached the simulator."""

    site: Site
    library_function: str | None  # what the user called, if that was this package's code but not NKI itself
    nki_function: str
    layer: str | None = None  # the outermost of the library's layers that the call went through


class SimulationError(AssertionError):
    """A kernel broke a rule of the hardware or of NKI."""


class NotModelledError(SimulationError, AttributeError):
    """A name that the simulator lacks. Also an AttributeError, so that ``hasattr`` keeps working."""


@functools.cache
def _owner(file: str) -> str:
    """Whose code a file holds: "sim", "launcher", one of the library's layers, or "user"."""
    if file.startswith(_SIM):
        return "sim"
    if file.startswith(_LAUNCHERS) or file.endswith(_DYNAMO):
        return "launcher"
    return next((layer for layer in _LAYERS if file.startswith(os.path.join(_PACKAGE, layer, ""))), "user")


def find_caller() -> Caller:
    """Walk out to the innermost frame that is the user's.

    Where the kernel itself is the library's, such as ``ops.sort``, the code of its layer stands in for the user's.
    """
    frame: FrameType = sys._getframe(1)
    nki_function = ""
    while _owner(frame.f_code.co_filename) == "sim" and frame.f_back is not None:
        nki_function = frame.f_code.co_name
        frame = frame.f_back
    library: list[FrameType] = []  # from the inside out
    while (owner := _owner(frame.f_code.co_filename)) != "user" and frame.f_back is not None:
        if owner in _LAYERS:
            library.append(frame)
        elif library and frame.f_code.co_name == _CALLS_THE_KERNEL:
            break
        frame = frame.f_back
    if not library:
        return Caller(Site(frame.f_code.co_filename, frame.f_lineno), None, nki_function)
    layer = _owner(library[-1].f_code.co_filename)
    if owner == "sim":
        first = [_owner(each.f_code.co_filename) for each in library].index(layer)
        frame, library = library[first], library[:first]
    function = _public_name(library[-1]) if library else None
    return Caller(Site(frame.f_code.co_filename, frame.f_lineno), function, nki_function, layer)


def _public_name(frame: FrameType) -> str:
    layer, name = _owner(frame.f_code.co_filename), frame.f_code.co_qualname
    return name if layer == "primitives" else f"{layer}.{name}"


def users_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The same traceback without the frames of the simulator and the library, but for the kernel's own layer."""
    entries, shown, previous = [], {"user", "launcher"}, ""
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if previous == _CALLS_THE_KERNEL and _owner(code.co_filename) in _LAYERS:
            shown.add(_owner(code.co_filename))
        if _owner(code.co_filename) in shown:
            entries.append(traceback)
        traceback, previous = traceback.tb_next, code.co_name
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def describe(rule: Rule, problem: str, way_out: str, site: Site) -> str:
    return f"{problem}\n  at {site.quoted()}\n  rule: {rule.value}\n  way out: {way_out}"


def _describe_call(rule: Rule, problem: str, way_out: str, caller: Caller) -> str:
    call = {"__getitem__": "indexing", "__setitem__": "assignment"}.get(caller.nki_function, caller.nki_function)
    inside = f" (inside {caller.library_function})" if caller.library_function else ""
    return describe(rule, f"{call.strip('_')}{inside}: {problem}", way_out, caller.site)


def refuse(rule: Rule, problem: str, way_out: str) -> NoReturn:
    """Stop the run at the NKI call that is under way."""
    raise SimulationError(_describe_call(rule, problem, way_out, find_caller()))


# What the current launch has warned about, so that a loop warns once. Each launch sets its own.
WARNED: ContextVar[set[tuple[Rule, Site]] | None] = ContextVar("nki_warned", default=None)
# Python's record of the warnings that it has shown, by file, so that a second launch need not repeat them.
_SHOWN: dict[str, dict[Any, Any]] = defaultdict(dict)


def warn(rule: Rule, problem: str, way_out: str, site: Site | None = None) -> None:
    """Warn once for each source line: about the NKI call that is under way, or about the line at ``site``."""
    caller = find_caller()
    place, warned = site or caller.site, WARNED.get()
    if warned is not None:
        if (rule, place) in warned:
            return
        warned.add((rule, place))
    message = describe(rule, problem, way_out, site) if site else _describe_call(rule, problem, way_out, caller)
    warnings.warn_explicit(message, SimulationWarning, place.file, place.line, registry=_SHOWN[place.file])


def not_modelled(name: str, way_out: str = "run this kernel on AWS's simulator (NKILIB_EXT_BACKEND=sdk)") -> NoReturn:
    problem = f"{name} is not modelled by the embedded simulator"
    raise NotModelledError(describe(Rule.NOT_MODELLED, problem, way_out, find_caller().site))
