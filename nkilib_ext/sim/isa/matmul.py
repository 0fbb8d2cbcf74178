"""The Tensor Engine, and the Vector Engine's small transpose."""

import numpy as np

from ...chips import LANES, PSUM_BANK_BYTES, PSUM_BYTES, QUADRANT, Feature
from ...prices import Kind
from ..machine.checks.origins import Fault
from ..machine.dtypes import FLOATS, SIZE, Array
from ..machine.errors import Rule, find_caller, refuse
from ..machine.memory import CLEAN
from ..machine.run import warn_or_refuse
from ..machine.tensors.operand import Marks, Operand
from ..machine.trace.flows import (
    COLUMNS_TO_LANES,
    CONTROL,
    DOWN_COLUMNS,
    TRANSPOSED,
    TRANSPOSED_BY_MATMUL,
    Chosen,
    DownColumns,
    Flow,
    InTwoRows,
)
from ..machine.trace.work import Cost
from . import enums, rules
from .declarations import Reads, Writes
from .definition import instruction
from .matmul_modes import check_tile, checked_tile, is_double_row
from .outcome import Outcome
from .rules import PSUM, SBUF

_OVERWRITE_FIRST = "pass accumulate=False on the first one"
_FULL_PRECISION = ("float32", "tfloat32")
_SPREAD_NAN = Fault("a wrong NaN", Rule.SPREAD_NAN, "leave engine= out, or make the data finite first")


@instruction(
    dst=Writes(rank=4, buffers=[PSUM], psum_elements=8192),
    stationary=Reads(COLUMNS_TO_LANES, rank=4, buffers=[SBUF], dtypes=FLOATS, indirect_on=("tensor",)),
    moving=Reads(DOWN_COLUMNS, rank=4, buffers=[SBUF], dtypes=FLOATS, lanes_of="stationary", indirect_on=("tensor",)),
    engine="tensor",
    cost=Kind.MATMUL,
    arithmetic=True,
)
def nc_matmul(
    dst: Operand,
    stationary: Operand,
    moving: Operand,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: tuple[int, ...] = (),
    tile_size: tuple[int, ...] = (),
    perf_mode: enums.matmul_perf_mode = enums.matmul_perf_mode.none,
    name: str | None = None,
) -> Outcome:
    """``dst = stationary.T @ moving``, written into PSUM or added to it."""
    tile = checked_tile(tile_position, tile_size)
    rows_a_lane = 2 if is_double_row(perf_mode, (stationary, moving), tile, is_transpose=is_transpose) else 1
    _check_matmul_dtypes(stationary, moving)
    _check_matmul_sizes(dst, stationary, moving, rows_a_lane)
    for operand in (stationary, moving):
        if operand.region.columns is not None:
            _check_gathered(operand, tile_position, is_identity=is_transpose and operand is moving)
    if tile is not None:
        check_tile(tile, stationary, dst)
    rows = stationary.lanes * rows_a_lane
    weights, data = _as_multiplied(stationary).reshape(rows, -1), _as_multiplied(moving).reshape(rows, -1)
    for operand, values, hinted in ((stationary, weights, is_stationary_onezero), (moving, data, is_moving_onezero)):
        if hinted and not ((values == 0) | (values == 1)).all():
            refuse(Rule.ARGUMENT, f"{operand} holds more than ones and zeros", f"drop is_{operand.role}_onezero")
    if is_transpose:
        return _transpose_by_identity(dst, stationary, moving, accumulate)
    rules.dtype_in(dst, ("float32", "bfloat16") if rules.has(Feature.BFLOAT16_MATMUL_RESULT) else ("float32",))
    # The sum inside the array is wider than float32.
    result = (weights.T.astype(np.float64) @ data.astype(np.float64)).astype(np.float32)
    flows: dict[Operand, Flow] = {}
    if rows_a_lane == 2:
        flows = {stationary: InTwoRows(COLUMNS_TO_LANES), moving: InTwoRows(DOWN_COLUMNS)}
    elif is_stationary_onezero:
        flows = {moving: DownColumns(np.count_nonzero(weights, axis=1) > 0)}
    adding = _accumulates(dst, accumulate)
    if adding is not None:
        result = np.where(adding, result + dst.floats(), result)
        flows[dst] = Chosen(adding)
    cost = Cost(Kind.MATMUL, onezero=bool(is_stationary_onezero or is_moving_onezero), tile=tile and tile.occupied())
    tainted = None
    if cost.onezero and np.isnan(result).any():
        earlier = 0 if adding is None else np.where(adding, dst.floats(), 0)
        tainted = spread_by_zeros(dst, result, earlier + _without_zeros(weights, data, bool(is_stationary_onezero)))
    return Outcome(dst.cast(result), flows=flows, cost=cost, tainted=tainted)


def _as_multiplied(operand: Operand) -> Array:
    """Float32 data that is only viewed as tfloat32 still holds its low bits, which the array does not read."""
    return operand.cast(operand.floats()) if operand.dtype == "tfloat32" else operand.floats()


def _without_zeros(weights: Array, data: Array, weights_choose: bool) -> Array:
    """Only the infinities and NaN of ``weights.T @ data``, as they would be if each zero left its term out."""
    if not weights_choose:
        return _without_zeros(data, weights, weights_choose=True).T
    total = np.zeros((weights.shape[1], data.shape[1]), np.float32)
    for value, places in ((np.inf, data == np.inf), (-np.inf, data == -np.inf), (np.nan, np.isnan(data))):
        total[weights.T @ places.astype(np.float32) > 0] += value
    return total


def spread_by_zeros(dst: Operand, result: Array, meant: Array) -> Marks:
    """A primitive means its zeros to leave lanes out, so a NaN that is due only to them is no result of it.

    ``block`` and ``ops`` look for such a NaN and repair it, so there it is data like any other, which trap_nan follows.
    """
    caller, spread = find_caller(), np.isnan(result) & ~np.isnan(meant)
    if caller.layer != "primitives" or not spread.any():
        return None
    event = f"made by {caller.library_function} on the Tensor Engine, where zero met an infinity or NaN of another lane"
    mark = dst.core.run.origins.mark_for(event, _SPREAD_NAN)
    return np.where(spread, np.uint8(mark), np.uint8(CLEAN))[:, :, None]


def _check_matmul_dtypes(stationary: Operand, moving: Operand) -> None:
    dtypes = {stationary.dtype, moving.dtype}
    if "float8_e4m3fn" in dtypes and not rules.has(Feature.OCP_FLOAT8_MATMUL):
        for operand in (stationary, moving):
            rules.dtype_in(operand, FLOATS - {"float8_e4m3fn"})
    mixes_precision = (stationary.dtype in _FULL_PRECISION) != (moving.dtype in _FULL_PRECISION)
    if mixes_precision or dtypes == {"float8_e4m3", "float8_e4m3fn"}:
        rules.same_dtype(stationary, moving)


def _check_gathered(operand: Operand, tile_position: tuple[int, ...], *, is_identity: bool) -> None:
    rules.dtype_in(operand, FLOATS - set(_FULL_PRECISION))
    if is_identity or any(tile_position):
        problem = f"{operand} comes from .indirect(), which goes with neither a tile_position nor is_transpose"
        refuse(Rule.ARGUMENT, problem, "gather it with nisa.tensor_copy first")


def _check_matmul_sizes(dst: Operand, stationary: Operand, moving: Operand, rows_a_lane: int) -> None:
    lanes, columns = stationary.count // rows_a_lane, moving.count // rows_a_lane  # of the product
    widest = PSUM_BYTES // SIZE[dst.dtype] if rules.has(Feature.WIDE_MATMUL) else PSUM_BANK_BYTES // 4
    if lanes > LANES or columns > widest:
        refuse(Rule.SIZE, f"{stationary} may have {LANES} columns and {moving} {widest}", "split the matmul")
    if (dst.lanes, dst.count) != (lanes, columns):
        problem = f"{stationary} and {moving} do not give {dst}"
        refuse(Rule.SIZE, problem, f"make dst ({lanes}, {columns})")
    _check_one_bank(dst)


def _check_one_bank(dst: Operand) -> None:
    region = dst.region
    if rules.has(Feature.WIDE_MATMUL):
        return
    if region.start_byte % 4:
        warn_or_refuse(Rule.ALIGNMENT, f"{dst} starts inside a word of PSUM", "start 16-bit results on an even column")
    last = region.start_byte + sum((n - 1) * stride for n, stride in zip(region.shape, region.strides, strict=True))
    if region.start_byte // PSUM_BANK_BYTES != last // PSUM_BANK_BYTES:
        warn_or_refuse(Rule.SIZE, f"{dst} crosses a PSUM bank", "keep each matmul inside 512 aligned float32 columns")


def _accumulates(dst: Operand, accumulate: bool | None) -> Array | None:
    """For each element of dst, whether the product is added to it. None if it is added to none."""
    if accumulate is not None and not accumulate:
        return None
    stamps = dst.stamps().reshape(dst.lanes, dst.count)
    by_matmul = (stamps & 1).astype(np.bool_)
    if accumulate is None:
        # The compiler makes a tile's first matmul to each place overwrite, whatever an earlier tile left there.
        in_this_life = stamps >= dst.stamp_of(dst.region.allocation.first_use or 0, by_matmul=False)
        adding, by_other = in_this_life & by_matmul, in_this_life & ~by_matmul
        # After a memset of zero it does not matter whether the compiler overwrites or adds.
        if not by_other.any() or _holds_zeros(dst, by_other):
            return adding if adding.any() else None
    elif by_matmul.all() or (rules.has(Feature.ACCUMULATE_ONTO_ANY_DATA) and stamps.all()):
        return np.broadcast_to(np.True_, stamps.shape)
    elif _holds_zeros(dst, ~by_matmul):  # AWS calls this undefined, but devices give the sum
        warn_or_refuse(Rule.ACCUMULATE, f"{dst} holds zeros that no matmul wrote", _OVERWRITE_FIRST)
        return np.broadcast_to(np.True_, stamps.shape)
    refuse(Rule.ACCUMULATE, f"{dst} was not last written by a matmul", _OVERWRITE_FIRST)


def _holds_zeros(dst: Operand, where: Array) -> bool:
    return not dst.values()[where].any() and bool(dst.defined()[where].all())


def _transpose_by_identity(dst: Operand, data: Operand, identity: Operand, accumulate: bool | None) -> Outcome:
    rules.written(identity)
    if accumulate or not np.array_equal(identity.floats(), np.eye(identity.lanes)):
        refuse(Rule.ARGUMENT, "is_transpose needs an identity as moving, and overwrites", "use nisa.nc_transpose")
    values, flow = _transposed(dst, data, "tensor")
    return Outcome(values, flows={data: flow, identity: CONTROL}, cost=Cost(Kind.TRANSPOSE), arithmetic=False)


@instruction(
    dst=Writes(rank=2),
    data=Reads(TRANSPOSED, rank=5, moved=True),
    engine="vector",
    cost=Kind.TRANSPOSE,
    arithmetic=False,
)
def nc_transpose(
    dst: Operand, data: Operand, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> Outcome:
    """Swap the lane axis with the free axes: up to 32 x 32 on the Vector Engine, 128 x 128 on the Tensor Engine."""
    by_tensor = dst.buffer is PSUM and data.buffer is SBUF
    chosen = rules.pick_engine(engine, ("tensor", "vector") if by_tensor else ("vector", "tensor"))
    if chosen == "tensor":
        rules.in_buffer(dst, PSUM)
        rules.in_buffer(data, SBUF)
        rules.rank_within(data, 4)
    values, flow = _transposed(dst, data, chosen)
    return Outcome(values, engine=chosen, flows={data: flow})


def _transposed(dst: Operand, data: Operand, engine: str) -> tuple[Array, Flow]:
    limit = LANES if engine == "tensor" else QUADRANT
    if max(data.lanes, data.count) > limit:
        way_out = "split it; the Tensor Engine takes 128 x 128, from SBUF into PSUM"
        refuse(Rule.SIZE, f"{data} is above the {engine} engine's {limit} x {limit}", way_out)
    if (dst.lanes, dst.count) != (data.count, data.lanes):
        refuse(Rule.SIZE, f"{dst} is not the transpose of {data}", f"make dst ({data.count}, {data.lanes})")
    if engine == "tensor":
        _check_one_bank(dst)
    if engine == "tensor" and not rules.has(Feature.EXACT_TRANSPOSE):
        rules.dtype_in(dst, ("float32",))
        rules.dtype_in(data, FLOATS)
        return _through_identity(data.floats()), TRANSPOSED_BY_MATMUL
    rules.same_dtype(dst, data)
    if engine == "tensor" and SIZE[data.dtype] == 1:
        _check_every_other_byte(dst)
        dst.zero_next_bytes()
    return data.values().T.copy(), TRANSPOSED


def _check_every_other_byte(dst: Operand) -> None:
    """The Tensor Engine widens each 8-bit element to 16 bits, with zeros above it."""
    region, tile = dst.region, dst.region.allocation
    steps = {stride for size, stride in zip(region.shape, region.strides, strict=True) if size > 1}
    end = region.start_byte - tile.first_byte + 2 * dst.count
    if steps - {2} or region.start_byte % 2 or end > tile.lane_bytes:
        problem = f"{dst} must be the even bytes of 16-bit places, since 8-bit elements land with a zero after each"
        refuse(Rule.ALIGNMENT, problem, f"allocate ({dst.lanes}, {dst.count}, 2), and pass tile[:, :, 0]")


def _through_identity(values: Array) -> Array:
    """The transpose as a product with the identity gives it: a NaN or an infinity spoils its whole column."""
    special = ~np.isfinite(values)
    others_special = special.sum(axis=0) - special > 0
    return np.where(others_special, np.float32("nan"), values + np.float32(0)).T
