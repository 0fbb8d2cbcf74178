"""What the instructions between cores, and between chips, have in common: data that leaves one core for another."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..machine.dtypes import Array, cast, keeping_large_numbers, to_float32
from ..machine.memory import CLEAN, FIRST_NAN, Memory
from ..machine.run import current
from ..machine.tensors.operand import Marks, Operand, by_element
from ..machine.turns import CoreId, Parties
from .large_integers import WORDS, warn_if_rounded
from .operators import arithmetic
from .outcome import Rendezvous

REDUCING_OPERATORS = ("add", "maximum", "minimum")


class Payload(NamedTuple):
    """A copy of an operand, taken when it is sent."""

    dtype: str
    values: Array  # (lanes, count)
    marks: Array  # (lanes, count, 1)

    @classmethod
    def of(cls, operand: Operand) -> "Payload":
        marks = operand.marks()
        spread = np.full((operand.lanes, operand.count, 1), CLEAN, np.uint8) if marks is None else by_element(marks)
        return cls(operand.dtype, operand.values().copy(), spread)

    def part(self, index: int, parts: int, axis: int) -> "Payload":
        size = self.values.shape[axis] // parts
        share = (slice(None),) * axis + (slice(index * size, (index + 1) * size),)
        return Payload(self.dtype, self.values[share], self.marks[share])

    def delivered(self) -> tuple[Array, Marks]:
        return self.values, None if self.marks.min() == CLEAN else self.marks


def joined(payloads: Sequence[Payload], axis: int) -> Payload:
    values = np.concatenate([each.values for each in payloads], axis)
    return Payload(payloads[0].dtype, values, np.concatenate([each.marks for each in payloads], axis))


def reduced(payloads: Sequence[Payload], operator: str) -> Payload:
    """The DMA engines compute in float32, whatever the dtype."""
    dtype, marks = payloads[0].dtype, functools.reduce(np.minimum, [each.marks for each in payloads])

    def compute() -> Array:
        return cast(functools.reduce(arithmetic(operator), [to_float32(each.values) for each in payloads]), dtype)

    values = compute()
    if dtype in WORDS:
        with keeping_large_numbers():
            exact = compute()
        warn_if_rounded(values, exact, marks[:, :, 0] >= FIRST_NAN)
    return Payload(dtype, values, marks)


def rendezvous(
    purpose: Hashable,
    parties: Parties,
    contribution: Any = None,
    receive: Callable[[dict[CoreId, Any]], Payload] | None = None,
    barrier_on: Iterable[Memory] = (),
) -> Rendezvous:
    """Come to a meeting. Once all the parties have, ``receive`` makes the result from their contributions."""
    core = current()
    meeting = core.run.turns.arrive(core.id, purpose, parties, contribution)

    def wait() -> tuple[Array | None, Marks]:
        contributions = core.run.turns.wait(core.id)
        if core.run.races is not None and core.id._replace(program=1 - core.program) in parties:
            core.run.races.pass_meeting(meeting, barrier_on)
        return (None, None) if receive is None else receive(contributions).delivered()

    return Rendezvous(meeting, wait)
