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
from .transfers import TRANSFERS, Transfer, issue_ns, transfer_ns, transfer_of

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


def work_of(event: Event) -> Work:
    return transfer_of(event) if event.cost.kind in TRANSFERS else demand_of(event)


@functools.lru_cache(maxsize=4096)
def duration_of(work: Work, target: Target, cautious: bool = False) -> Duration:
    table = target.cautious_prices if cautious else target.prices
    return _transfer_duration(work, table) if isinstance(work, Transfer) else _compute_duration(work, target, table)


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
    issue, moving = issue_ns(transfer, table), transfer_ns(transfer, table)
    rate, latency = transfer.terms
    # The latencies were measured from the start of an ordinary issue.
    result = table[latency] + moving + max(0, issue - table[Term.DMA_ISSUE])
    basis = _least_sure(table.terms[rate].source.basis, table.terms[latency].source.basis)
    # A core has two generators of descriptors in hardware, and GpSimd makes them in software.
    unit = "gpsimd" if transfer.mode == "swdge" else "second dma" if transfer.trigger == "scalar" else "dma"
    return Duration(unit, issue, result, basis, dma_engines=transfer.engines, transfer=moving, to_chip=transfer.to_chip)
