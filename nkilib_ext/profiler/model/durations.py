"""How long each instruction takes, by one price table."""

import functools
from collections.abc import Hashable
from typing import NamedTuple

from ...chips import LANES, Target
from ...prices import Basis, Figure, Source, Table, Term
from ...sim.machine.trace.events import Event
from .demands import Demand, demand_of
from .function_tables import Tables, tables_with
from .sharing import parts_held
from .transfers import TRANSFERS, Surroundings, Transfer, issue_ns, making_ns, transfer_ns, transfer_of

Work = Demand | Transfer
_LANE_OPERAND = {"vector": Term.VECTOR_LANE_OPERAND, "scalar": Term.SCALAR_LANE_OPERAND}
_WIDE_STRIDE = {"scalar": Term.WIDE_STRIDE_FACTOR, "tensor": Term.WIDE_STRIDE_FACTOR}
_NO_WIDE_STRIDE = Figure(1, Source(Basis.MEASURED, "every price is for adjacent elements"))
_READ_OUT = {"vector": Term.VECTOR_READ_OUT, "scalar": Term.SCALAR_READ_OUT}


class Duration(NamedTuple):
    """Nanoseconds from an instruction's start."""

    unit: str  # the engine that it holds, or the queue that issues a DMA
    hold: float
    result: float
    basis: Basis
    # Some instructions hold their engine for another time unless the one before them had the same setting.
    setting: Hashable = None
    hold_after_change: float = 0
    cold_factor: float = 1  # how many times longer it holds a Tensor Engine that is still warming up
    tables: Tables | None = None  # one of which must be loaded
    parts: tuple[int, ...] = ()  # of the core, that it holds for as long as ``hold``
    issue_share: float = 1  # of that time, until its engine can start an instruction that needs other parts
    dma_engines: range | None = None
    transfer: float = 0  # how long those are kept
    to_chip: bool = True
    wake_up: float = 0  # how much later everything happens if its unit was idle


def work_of(event: Event, surroundings: Surroundings) -> Work:
    return transfer_of(event, surroundings) if event.cost.kind in TRANSFERS else demand_of(event)


@functools.lru_cache(maxsize=4096)
def duration_of(work: Work, target: Target, cautious: bool = False) -> Duration:
    table = target.cautious_prices if cautious else target.prices
    return _transfer_duration(work, table) if isinstance(work, Transfer) else _compute_duration(work, target, table)


@functools.lru_cache(maxsize=4096)
def planned_duration(work: Work, target: Target) -> Duration:
    """What the compiler seems to expect as it fixes the order: no table loads, and DMAs that cost only bytes."""
    duration = duration_of(work, target)
    if isinstance(work, Transfer):
        return duration._replace(hold=0, result=duration.transfer, wake_up=0)
    return duration._replace(tables=None, cold_factor=1)


def stride_factor(demand: Demand, table: Table) -> Figure:
    """What the instruction's strides multiply its elements by."""
    if not demand.wide_strides:
        return _NO_WIDE_STRIDE
    return table.terms[_WIDE_STRIDE.get(demand.engine, Term.VECTOR_WIDE_STRIDE_FACTOR)]


def _least_sure(*bases: Basis) -> Basis:
    return next(basis for basis in reversed(Basis) if basis in bases)


def _compute_duration(demand: Demand, target: Target, table: Table) -> Duration:
    kind, engine = demand.kind, demand.engine
    hoped, sure = table.price(kind, engine, demand.forms), table.price(kind, engine, demand.sure_forms)
    stride = stride_factor(demand, table)
    basis = _least_sure(hoped.source.basis, stride.source.basis) if hoped == sure else Basis.ASSUMED
    elements = demand.elements * stride.value
    hold, result = hoped.hold.at(elements), hoped.result.at(elements)
    cold_hold = hoped.cold_hold.at(elements)
    if table.cautious:
        hold, result = max(hold, sure.hold.at(elements)), max(result, sure.result.at(elements))
        cold_hold = max(cold_hold, sure.cold_hold.at(elements))
    if demand.columns is not None:  # loading the stationary operand is no slower when cold, and delays no result
        result, cold_hold = (line.at(demand.columns * stride.value) for line in (hoped.result, hoped.cold_hold))
    if engine in _LANE_OPERAND:
        extra = demand.lane_operands * table[_LANE_OPERAND[engine]] + demand.reads_out * table[_READ_OUT[engine]]
        hold, result = hold + extra, result + extra
    cold_factor = cold_hold / hold if cold_hold > hold else 1
    tables, parts = tables_with(demand.function), parts_held(demand, hoped, target, table.cautious)
    duration = Duration(engine, hold, result, basis, cold_factor=cold_factor, tables=tables, parts=parts)
    if demand.quadrants is not None:
        return duration._replace(setting=demand.quadrants, hold_after_change=hold + table[Term.QUADRANT_CHANGE])
    if demand.tile is not None and not table.cautious:
        *_, rows, columns = demand.tile  # matmuls on different tiles of the array run side by side
        return duration._replace(issue_share=rows * columns / LANES**2, basis=Basis.ASSUMED)
    return duration


def _transfer_duration(transfer: Transfer, table: Table) -> Duration:
    issue, moving, making = issue_ns(transfer, table), transfer_ns(transfer, table), making_ns(transfer, table)
    rate, latency = transfer.terms
    # The latencies were measured from the start of an ordinary issue. GpSimd's first descriptors move as it makes more.
    result = table[latency] + max(0, issue - table[Term.DMA_ISSUE]) + max(moving, making)
    basis = _least_sure(table.terms[rate].source.basis, table.terms[latency].source.basis)
    duration = Duration("dma", issue + making, result, basis, dma_engines=transfer.engines, transfer=moving)
    if transfer.mode == "swdge":
        return duration._replace(unit="gpsimd", to_chip=transfer.to_chip, wake_up=table[Term.GPSIMD_WAKE_UP])
    # A core has two generators of descriptors in hardware.
    return duration._replace(unit="second dma" if transfer.trigger == "scalar" else "dma", to_chip=transfer.to_chip)
