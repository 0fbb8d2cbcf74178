"""The parts that entries share: kinds of operand with their sample data, tolerances, and engines."""

import math
from collections.abc import Callable

import numpy as np

from ..chips import LANES
from ..sim.machine.dtypes import Array
from .entry import Arguments, Case, Engine, Form, Operand

FormOf = Callable[[Case], Form]


def like_tile(case: Case) -> Form:
    return case.tile


def with_partitions(case: Case) -> Form:
    """For a dst whose number of lanes is the caller's choice. The entry's defaults must hold ``partitions``."""
    return case.tile.but(lanes=case["partitions"])


def as_many_partitions(tile: Form, given: Arguments) -> Arguments:
    """Such defaults: dst has as many lanes as the main tile."""
    return {"partitions": tile.lanes}


def one_lane(case: Case) -> Form:
    return case.tile.but(lanes=1)


def one_lane_a_group(case: Case) -> Form:
    width = max(case["width"] or case.tile.lanes, 1)  # a bad width is left for the primitive to name
    return case.tile.but(lanes=math.ceil(case.tile.lanes / width))


def column_of(dtype: str) -> FormOf:
    return lambda case: case.tile.but(free=(1,), dtype=dtype)


def as_int32(form: FormOf) -> FormOf:
    return lambda case: form(case).but(dtype="int32")


def accumulated(form: FormOf) -> FormOf:
    """The form of a result of ``op``: sums and products of integers take 32 bits."""

    def widened(case: Case) -> Form:
        if case.tile.is_float or case["op"] not in ("add", "multiply"):
            return form(case)
        return form(case).but(dtype="uint32" if case.tile.dtype.startswith("u") else "int32")

    return widened


def sample_values(rng: np.random.Generator, form: Form, case: Case) -> Array:
    """Finite floats near 1 in size, so that products stay in range; integers of the whole range."""
    numbers: Array
    if form.is_float:
        numbers = rng.uniform(0.5, 1.6, form.shape) * (rng.integers(0, 2, form.shape) * 2 - 1)
    else:
        numbers = rng.integers(0, 2 if form.dtype == "bool" else 2**32, form.shape)
    return np.asarray(numbers.astype(form.zeros().dtype))


def sample_flags(rng: np.random.Generator, form: Form, case: Case) -> Array:
    """Zeros among other values. Columns differ in how many, so that every vote has both outcomes."""
    shares = np.resize([0.3, 0.02, 0.98, 0.6, 0.0, 1.0], form.shape[1:])
    flags = sample_values(rng, form, case)
    flags[rng.random(form.shape) >= shares] = 0
    return flags


def sample_indices(rng: np.random.Generator, form: Form, case: Case) -> Array:
    """Lane numbers, some of them repeated, and a few that name no lane."""
    lanes = max(case.tile.lanes, case.arguments.get("partitions", 0))
    outside = rng.choice([-1, lanes, LANES, 2**31], form.shape)
    numbers = np.where(rng.random(form.shape) < 0.1, outside, rng.integers(0, lanes, form.shape))
    return np.asarray(numbers.astype(form.zeros().dtype))


def sample_keys(rng: np.random.Generator, form: Form, case: Case) -> Array:
    """A few distinct values, so that ties are common. Integers come in pairs that differ only in their lowest bit."""
    pool = sample_values(rng, Form((12,), form.dtype), case)
    if not form.is_float:
        pool[::2] = pool[1::2] ^ 1
    return np.asarray(rng.choice(pool, form.shape))


def values(name: str, form: FormOf = like_tile) -> Operand:
    return Operand(name, form, sample_values)


def keys(name: str, form: FormOf = like_tile) -> Operand:
    return Operand(name, form, sample_keys)


def flags(name: str, form: FormOf | None = None) -> Operand:
    """By default one column of uint8."""
    return Operand(name, form or column_of("uint8"), sample_flags)


def indices(name: str, form: FormOf | None = None) -> Operand:
    """By default one column of int32."""
    return Operand(name, form or column_of("int32"), sample_indices)


DST = values("dst")
SRC = values("src")


def every_third(tile: Form) -> tuple[int, ...]:
    return tuple(range(0, tile.lanes, 3))


def equal_numbers(case: Case) -> int:
    """The tolerance of a result that is exact, but for the sign of a zero and the payload of a NaN."""
    return 0


def roundings_of_op(case: Case) -> int:
    """A tree of sums rounds once for each of its levels. A product, or a matmul, rounds once for each lane."""
    if not case.tile.is_float or case["op"] not in ("add", "multiply"):
        return 0
    return 16 if case["op"] == "add" and case.engine != "tensor" else 2 * case.tile.lanes


def always(case: Case) -> bool:
    return True


def is_whole_tile(case: Case) -> bool:
    """Whether all lanes take part, in one group."""
    return case.arguments.get("width") in (None, LANES) and case.arguments.get("mask") is None


def is_whole_float_tile(case: Case) -> bool:
    return is_whole_tile(case) and case.tile.dtype in ("float32", "bfloat16", "float16")


def is_whole_float_tile_with(*ops: str) -> Callable[[Case], bool]:
    return lambda case: is_whole_float_tile(case) and case["op"] in ops


def _floats_with(ops: tuple[str, ...]) -> Callable[[Case], bool]:
    return lambda case: case.tile.is_float and (not ops or case["op"] in ops)


def by_matmul(*ops: str) -> Engine:
    """The Tensor Engine, multiplying by zeros and ones: for floats, and for these operators if any are named."""
    exactness = "it is not bit-exact, and one infinity or NaN can spoil its whole column"
    return Engine("tensor", _floats_with(ops), exactness)


def by_transposing(*ops: str) -> Engine:
    """The Tensor Engine, turning lanes into columns: for floats, and for these operators if any are named."""
    return Engine("tensor", _floats_with(ops), "its values are exact, though a zero's sign or a NaN's bits may change")


PRODUCT_BY_TRANSPOSING = Engine("tensor", _floats_with(("multiply",)), "it multiplies in the default engine's order")
INTEGER_SUM_BY_MATMUL = Engine("tensor", lambda case: not case.tile.is_float and case["op"] == "add", "it is exact")
BY_DMA = Engine("dma", always, "it is bit-exact")
