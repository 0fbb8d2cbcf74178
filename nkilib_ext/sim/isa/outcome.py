"""What the body of an instruction gives back."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from ..machine.dtypes import Array
from ..machine.tensors.operand import Marks, Operand
from ..machine.trace.flows import Flow
from ..machine.trace.work import Cost
from .accumulator import Accumulation


class Rendezvous(NamedTuple):
    """A meeting with other cores that an instruction has come to."""

    meeting: Hashable
    wait: Callable[[], tuple[Array | None, Marks]]  # for the others; gives the main result's values and marks


class Outcome(NamedTuple):
    """Most instructions need only the first two fields."""

    values: Array | None  # of the main result, in its dtype: (lanes, count), or one value for all. None without one.
    operators: tuple[str, ...] = ()
    engine: str | None = None  # in place of the definition's
    cost: Cost | None = None  # in place of the definition's plain kind
    flows: Mapping[Operand, Flow] | None = None  # in place of the declared ones; an output named here is also read
    written: Array | None = None  # the lanes that ``values`` covers, or a (lanes, count) mask of what to store
    others: Mapping[Operand, Array] | None = None  # the values of further outputs; ``written`` holds for them too
    unspecified: Array | None = None  # a (lanes, count) mask of what every output receives, but nobody may use
    tainted: Marks = None  # marks that the instruction itself gives its main result
    accumulation: Accumulation | None = None
    stray_lanes: Array | None = None  # lanes past the result's end that may be overwritten
    arithmetic: bool | None = None  # in place of the definition's
    rendezvous: Rendezvous | None = None  # the result comes from other cores, in place of ``values``
    returns: Any = None  # what the call returns to the kernel
