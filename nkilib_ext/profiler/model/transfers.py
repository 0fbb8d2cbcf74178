"""How a DMA breaks into descriptors, who makes them, and how long they keep the DMA engines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...chips import Feature, Target
from ...prices import Kind, Table, Term
from ...sim.machine.dtypes import SIZE
from ...sim.machine.tensors.layout import merged_axes
from ...sim.machine.trace.events import Allocation, Event, Region

DMA_ENGINES = 16
TRANSFERS = frozenset((Kind.DMA, Kind.DMA_TRANSPOSE, Kind.DMA_COMPUTE, Kind.EXCHANGE, Kind.COLLECTIVE))
_LANES_OF_AN_ENGINE = 8
_WORD_BYTES = 4
_GENERATED_AXES = 2  # the most that a generator of descriptors can step through, besides the run
_GENERATED_TRANSPOSE_ROWS = 16
_SMALL_STORE_BYTES = 32
# The rate and the latency, by whether the source and the destination are on the chip
_DIRECTIONS = {
    (False, True): (Term.LOAD_RATE, Term.LOAD_LATENCY),
    (True, False): (Term.STORE_RATE, Term.STORE_LATENCY),
    (True, True): (Term.SBUF_RATE, Term.SBUF_LATENCY),
    (False, False): (Term.HBM_RATE, Term.LOAD_LATENCY),
}


class Surroundings(NamedTuple):
    """What the rest of the trace means for a DMA."""

    scratch: frozenset[Allocation]  # the tensors in HBM that are written and then read again
    has_two_cores: bool
    has_generators: bool  # of descriptors, in hardware


def surroundings_of(events: Sequence[Event], target: Target) -> Surroundings:
    written: set[Allocation] = set()
    scratch: set[Allocation] = set()
    for event in events:
        if event.cost.kind in TRANSFERS:
            scratch.update(region.allocation for region in event.inputs if region.allocation in written)
            written.update(region.allocation for region in event.outputs if not region.allocation.on_chip)
    cores = {event.program for event in events}
    return Surroundings(frozenset(scratch), len(cores) > 1, target.has(Feature.HARDWARE_DESCRIPTORS))


class Transfer(NamedTuple):
    """All that the price of a DMA depends on. A descriptor moves one run of bytes that is unbroken on both sides."""

    kind: Kind
    mode: str  # who makes the descriptors
    trigger: str  # the engine that asks for them
    from_chip: bool
    to_chip: bool
    descriptors: int
    descriptor_bytes: int
    engines: range
    busiest_share: float  # of the descriptors, that fall to one engine
    is_compilers_choice: bool  # its mode
    has_run_time_address: bool
    shares_hbm: bool  # with another core

    @property
    def bytes(self) -> int:
        return self.descriptors * self.descriptor_bytes

    @property
    def terms(self) -> tuple[Term, Term]:
        """Its rate and its latency."""
        if self.kind is Kind.COLLECTIVE:
            return Term.COLLECTIVE_RATE, Term.COLLECTIVE_LATENCY
        rate, latency = _DIRECTIONS[self.from_chip, self.to_chip]
        return rate, Term.EXCHANGE_LATENCY if self.kind is Kind.EXCHANGE else latency


def _run_length(region: Region) -> int:
    """How many elements in a row are neighbours in memory."""
    axes = merged_axes(region.shape, region.strides)
    return axes[-1][0] if axes and axes[-1][1] == SIZE[region.dtype] else 1


def _outer_axes(region: Region) -> int:
    return len(merged_axes(region.shape, region.strides)) + region.allocation.on_chip - (_run_length(region) > 1)


def _compilers_choice(kind: Kind, out: Region, source: Region, surroundings: Surroundings) -> tuple[str, str]:
    """The mode and the trigger of a DMA that names none, as neuron-neff-doc's profiles of NKI 0.6 show them."""
    tile, other = (out, source) if out.allocation.on_chip else (source, out)
    generated = "hwdge" if surroundings.has_generators else "swdge"
    if kind is Kind.DMA_TRANSPOSE:
        return generated if out.elements == _GENERATED_TRANSPOSE_ROWS and SIZE[out.dtype] == 2 else "none", "sync"
    if kind is not Kind.DMA:
        return "hwdge", "sync"
    if tile.lanes == 1:  # also seen static, but an older compiler's are as slow as generated ones
        return generated, "sync"
    if tile.lanes < DMA_ENGINES or max(_outer_axes(out), _outer_axes(source)) > _GENERATED_AXES:
        return "none", "sync"
    is_argument_or_result = not other.allocation.on_chip and other.allocation not in surroundings.scratch
    if is_argument_or_result or out.dtype != source.dtype:
        return "swdge", "gpsimd"
    return generated, "sync" if out.allocation.on_chip else "scalar"


def transfer_of(event: Event, surroundings: Surroundings) -> Transfer:
    cost = event.cost
    sources = [region for region, flow in zip(event.inputs, event.flows, strict=True) if not flow.is_control]
    out, source = (*event.outputs, *sources)[0], (*sources, *event.outputs)[0]
    tile = out if out.allocation.on_chip else source
    # An indexed side may name more than is moved, so the smaller side counts.
    elements = min(out.lanes * out.elements, source.lanes * source.elements)
    run = math.gcd(_run_length(out), _run_length(source))
    if cost.run_length is not None:
        run = math.gcd(cost.run_length, _run_length(tile)) if tile.allocation.on_chip else cost.run_length
        elements = tile.lanes * tile.elements if tile.allocation.on_chip else elements
    engines, share = range(DMA_ENGINES), 1 / DMA_ENGINES
    if cost.kind is Kind.DMA_TRANSPOSE:  # all the engines read rows of the source, and write together
        run = cost.run_length or _run_length(source)
    elif tile.allocation.on_chip:
        last_lane = tile.start_lane + tile.lanes - 1
        engines = range(tile.start_lane // _LANES_OF_AN_ENGINE, last_lane // _LANES_OF_AN_ENGINE + 1)
        share = min(tile.lanes, _LANES_OF_AN_ENGINE) / tile.lanes
    passes = len(sources) if cost.kind is Kind.DMA_COMPUTE else 1
    mode, trigger, is_indexed = cost.descriptors, cost.trigger, len(sources) < len(event.inputs)
    if mode == "unknown":
        mode, trigger = ("swdge", "gpsimd") if is_indexed else _compilers_choice(cost.kind, out, source, surroundings)
    return Transfer(
        kind=cost.kind,
        mode=mode,
        trigger=trigger,
        from_chip=source.allocation.on_chip,
        to_chip=out.allocation.on_chip,
        descriptors=passes * max(1, elements // run),
        descriptor_bytes=run * max(SIZE[out.dtype], SIZE[source.dtype]),
        engines=engines,
        busiest_share=share,
        is_compilers_choice=cost.descriptors == "unknown",
        has_run_time_address=is_indexed,
        shares_hbm=surroundings.has_two_cores and not (source.allocation.on_chip and out.allocation.on_chip),
    )


def issue_ns(transfer: Transfer, table: Table) -> float:
    if transfer.mode == "swdge":
        return table[Term.DMA_ISSUE_SOFTWARE]
    if transfer.mode == "none":
        return table[Term.DMA_ISSUE if table.cautious and transfer.is_compilers_choice else Term.DMA_ISSUE_STATIC]
    issue = table[Term.DMA_ISSUE_TRANSPOSE if transfer.kind is Kind.DMA_TRANSPOSE else Term.DMA_ISSUE]
    return issue + table[Term.DMA_RUN_TIME_ADDRESS] * transfer.has_run_time_address


def making_ns(transfer: Transfer, table: Table) -> float:
    """How long GpSimd works on the descriptors themselves."""
    return table[Term.DMA_ISSUE_SOFTWARE_EACH] * transfer.descriptors if transfer.mode == "swdge" else 0


def bytes_ns(transfer: Transfer, table: Table) -> float:
    """How long the bytes would take if descriptors cost nothing."""
    rate = table[transfer.terms[0]]
    if transfer.kind is Kind.COLLECTIVE:
        return transfer.bytes / rate
    if transfer.shares_hbm:
        rate *= table[Term.TWO_CORE_SHARE]
    if transfer.kind is Kind.DMA_TRANSPOSE:
        rate *= table[Term.TRANSPOSING_SBUF_SHARE if transfer.from_chip else Term.TRANSPOSING_LOAD_SHARE]
    return transfer.bytes * transfer.busiest_share / rate


def is_bound_by_descriptors(transfer: Transfer, table: Table) -> bool:
    """Whether its descriptors take longer than its bytes would alone, and longer than its issue."""
    slowest = max(transfer_ns(transfer, table), making_ns(transfer, table))
    return slowest > max(2 * bytes_ns(transfer, table), issue_ns(transfer, table))


def transfer_ns(transfer: Transfer, table: Table) -> float:
    """How long the busiest of its DMA engines is kept."""
    count, size = transfer.descriptors, transfer.descriptor_bytes
    on_one_engine = count * transfer.busiest_share
    with_bytes = bytes_ns(transfer, table) + on_one_engine * table[Term.DESCRIPTOR]
    # Very short accesses to HBM were measured to take turns, however many engines make them.
    in_turn = 0.0
    if not transfer.to_chip and size < _SMALL_STORE_BYTES:
        in_turn = count * table[Term.TINY_STORE if size < _WORD_BYTES else Term.SMALL_STORE]
    elif not transfer.from_chip and size < _WORD_BYTES:
        in_turn = count * table[Term.TINY_LOAD]
    return max(with_bytes, on_one_engine * table[Term.SHORTEST_DESCRIPTOR], in_turn)
