"""The Tensor Engine, and the Vector Engine's small transpose."""

import numpy as np

from ..machine.dtypes import FLOATS, SIZE, Array
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.operand import BY_MATMUL, BY_NOTHING, BY_OTHER, Marks, Operand, chosen_marks, first_marks, record
from ..machine.targets import LANES, PSUM_BANK_BYTES, QUADRANT
from ..machine.tensor import NkiTensor
from . import enums, rules

_FULL_PRECISION = ("float32", "tfloat32")


def nc_matmul(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: tuple[int, ...] = (),
    tile_size: tuple[int, ...] = (),
    perf_mode: enums.matmul_perf_mode = enums.matmul_perf_mode.none,
    name: str | None = None,
) -> None:
    """``dst = stationary.T @ moving``, written into PSUM or added to it."""
    if tile_position or tile_size:
        not_modelled("nc_matmul's tile_position and tile_size")
    if rules.member("perf_mode", perf_mode, enums.matmul_perf_mode) is not enums.matmul_perf_mode.none:
        not_modelled("nc_matmul's double_row mode")
    out = rules.tile("dst", dst, 4, rules.PSUM, limit=8192)
    left, right = rules.tile("stationary", stationary, 4, rules.SBUF), rules.tile("moving", moving, 4, rules.SBUF)
    _check_matmul(out, left, right, is_transpose)
    weights, data = left.floats(), right.floats()
    for operand, values, hinted in ((left, weights, is_stationary_onezero), (right, data, is_moving_onezero)):
        if hinted and not ((values == 0) | (values == 1)).all():
            refuse(Rule.ARGUMENT, f"{operand} holds more than ones and zeros", f"drop is_{operand.role}_onezero")
    if is_transpose:
        if accumulate or not np.array_equal(data, np.eye(right.lanes)):
            refuse(Rule.ARGUMENT, "is_transpose needs an identity as moving, and overwrites", "use nisa.nc_transpose")
        _transpose(out, left, "tensor")
        return
    adding = _accumulates(out, accumulate)
    # The sum inside the array is wider than float32.
    result = (weights.T.astype(np.float64) @ data.astype(np.float64)).astype(np.float32)
    marks = first_marks([_column_marks(left, (-1, 1, 1)), _column_marks(right, (1, -1, 1))])
    if adding.any():
        result = np.where(adding, result + out.floats(), result)
        marks = first_marks([marks, chosen_marks(adding, out.element_marks(), None)])
    out.write_cast(result, marks)
    out.writers()[...] = BY_MATMUL
    inputs = [left, right, Operand("dst", dst)] if adding.any() else [left, right]
    onezero = is_stationary_onezero or is_moving_onezero
    record("nc_matmul", "tensor", [out], inputs, onezero=onezero, feeds=weights != 0 if is_stationary_onezero else None)


def _column_marks(operand: Operand, shape: tuple[int, ...]) -> Marks:
    """A zero weight shields nothing: zero times a stale NaN is NaN."""
    marks = operand.element_marks()
    return None if marks is None else marks.min(axis=0).reshape(shape)


def _check_matmul(out: Operand, left: Operand, right: Operand, is_transpose: bool) -> None:
    generation = out.core.run.target.generation
    for operand in (left, right):
        rules.dtype_in(operand, FLOATS if generation >= 4 else FLOATS - {"float8_e4m3fn"})
    if {left.dtype, right.dtype} == {"float8_e4m3", "float8_e4m3fn"}:
        rules.same_dtype(left, right)
    if (left.dtype in _FULL_PRECISION) != (right.dtype in _FULL_PRECISION):
        rules.same_dtype(left, right)
    if not is_transpose:
        rules.dtype_in(out, ("float32", "bfloat16") if generation >= 4 else ("float32",))
    rules.same_lanes(left, right)
    rules.same_start([left, right])
    widest = 512 if generation < 4 else 16384 // SIZE[out.dtype]
    if left.count > LANES or right.count > widest:
        refuse(Rule.SIZE, f"{left} may have {LANES} columns and {right} {widest}", "split the matmul")
    if (out.lanes, out.count) != (left.count, right.count):
        refuse(Rule.SIZE, f"{left} and {right} do not give {out}", f"make dst ({left.count}, {right.count})")
    _check_one_bank(out)


def _check_one_bank(out: Operand) -> None:
    region, run = out.region, out.core.run
    if not run.hostile or run.target.generation >= 4:
        return
    if region.start_byte % 4:
        refuse(Rule.ALIGNMENT, f"{out} starts inside a word of PSUM", "start 16-bit results on an even column")
    last = region.start_byte + sum((n - 1) * stride for n, stride in zip(region.shape, region.strides, strict=True))
    if region.start_byte // PSUM_BANK_BYTES != last // PSUM_BANK_BYTES:
        refuse(Rule.SIZE, f"{out} crosses a PSUM bank", "keep each matmul inside 512 aligned float32 columns")


def _accumulates(out: Operand, accumulate: bool | None) -> Array:
    """For each element of dst, whether the product is added to it."""
    writers = out.writers().reshape(out.lanes, out.count)
    by_matmul: Array = writers == BY_MATMUL
    if accumulate is None:
        # The compiler makes the first matmul to each place overwrite. After a memset of zero both readings agree.
        if not out.values()[writers == BY_OTHER].any():
            return by_matmul
    elif not accumulate:
        return np.zeros_like(by_matmul)
    elif by_matmul.all() or (out.core.run.target.generation >= 4 and (writers != BY_NOTHING).all()):
        return np.ones_like(by_matmul)
    refuse(Rule.ACCUMULATE, f"{out} was not last written by a matmul", "pass accumulate=False on the first one")


def nc_transpose(
    dst: NkiTensor, data: NkiTensor, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> None:
    """Swap the lane axis with the free axes: up to 32 x 32 on the Vector Engine, 128 x 128 on the Tensor Engine."""
    out, source = rules.tile("dst", dst, 2), rules.tile("data", data, 5)
    by_tensor = out.buffer is rules.PSUM and source.buffer is rules.SBUF
    chosen = rules.pick_engine(engine, ("tensor", "vector") if by_tensor else ("vector", "tensor"), [out])
    if chosen == "tensor":
        rules.tile("dst", dst, 2, rules.PSUM)
        rules.tile("data", data, 4, rules.SBUF)
    _transpose(out, source, chosen)


def _transpose(out: Operand, source: Operand, engine: str) -> None:
    limit = LANES if engine == "tensor" else QUADRANT
    if max(source.lanes, source.count) > limit:
        way_out = "split it; the Tensor Engine takes 128 x 128, from SBUF into PSUM"
        refuse(Rule.SIZE, f"{source} is above the {engine} engine's {limit} x {limit}", way_out)
    if (out.lanes, out.count) != (source.count, source.lanes):
        refuse(Rule.SIZE, f"{out} is not the transpose of {source}", f"make dst ({source.count}, {source.lanes})")
    by_matmul = engine == "tensor" and out.core.run.target.generation == 2
    if by_matmul:
        rules.dtype_in(out, ("float32",))
    else:
        rules.same_dtype(out, source)
    if engine == "tensor":
        _check_one_bank(out)
    if engine == "tensor" and SIZE[source.dtype] == 1 and not by_matmul:
        not_modelled("a Tensor Engine transpose of 8-bit elements")
    if by_matmul:  # with an identity, so a NaN or an infinity spoils its whole column
        rules.dtype_in(source, FLOATS)
        out.write_cast(_through_identity(source.floats()), _column_marks(source, (-1, 1, 1)))
    else:
        marks = source.marks()
        out.write(source.values().T.copy(), None if marks is None else marks.transpose(1, 0, 2))
    if engine == "tensor":
        out.writers()[...] = BY_MATMUL
    record("nc_transpose", engine, [out], [source])


def _through_identity(values: Array) -> Array:
    special = ~np.isfinite(values)
    others_special = special.sum(axis=0) - special > 0
    return np.where(others_special, np.float32("nan"), values + np.float32(0)).T
