"""Carries out a call: cuts its tiles into pieces, chooses a route by cost, reserves scratch, stages, and runs.

A *route* is one way to do a job. It is a dataclass with these methods, in which ``count`` is a piece's columns:

    applies(count)        whether it can do the job
    cost(count)           roughly how many nanoseconds it takes, from ``prices``; left out if it never has a rival
    operands()            the tiles that it ``reads`` and ``writes``, and the form in which it needs each
    take(count, scratch)  takes its scratch tiles and returns them, in a list, a dict or a record
    run(piece, taken)     issues the instructions for one piece

All routes of a call list the same operands in the same order. The first sets the columns. An operand with other
columns, such as one flag for each lane, is not cut: every piece gets it whole.

``take`` issues nothing, and slices nothing, because it is first called only to measure. What it takes first, in
sizes that do not depend on ``count``, keeps its contents from piece to piece: fill that if ``piece.is_first``, or
through ``scratch.once``.

An output may lie on an input, so ``run`` reads a column of its inputs before it writes that column.
"""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from .copies import convert
from .scratch import Scratch, measuring, reserve
from .staging import PRIVATE, Operand, converts_apart, is_constant, needs_staging, stage_in, staging_ns, take_stage
from .tiles import columns, flattened, pieces
from .types import Alloc, Tile, ceil_div

Route = Any  # NKI's classes cannot derive from a protocol
Tiles = dict[str, Any]  # by operand: a tile, a number or None


@dataclass
class Limits(nl.NKIObject):
    """How a call may use the machine."""

    alloc: Optional[Alloc]
    engine: nisa.engine = nisa.engine.vector  # the caller's choice
    widest: int = 2048  # columns in a piece; halved until the scratch fits
    scratch_bytes: int = 32768  # in each lane of SBUF
    turns: int = 1  # 2 stages each piece in other tiles than the last, which another engine may still be reading


@dataclass
class Piece(nl.NKIObject):
    """The same columns of every operand, each in the form that the route asked for."""

    tiles: Tiles
    staged: list[str]  # the operands that are copies in scratch
    count: int  # of columns
    index: int
    remaining: int  # pieces after this one
    is_first: bool  # for this route

    def tile(self, name: str) -> Any:
        return self.tiles[name]


@dataclass
class Batch(nl.NKIObject):
    """The pieces of a call that have one width, and the route that they take."""

    pieces: list[Tiles]
    route: Route
    is_new_route: bool  # false if the batch before took it too


@dataclass
class Plan(nl.NKIObject):
    """A route, with the scratch for pieces of one width."""

    route: Route
    operands: list[Operand]
    count: int
    taken: Any
    stages: list[list[Any]]  # by turn and operand; None where the route gets the tile itself
    spares: list[Any]  # by operand; a second tile, where staging needs one to convert in


def run_cheapest(routes: list[Route], tiles: Tiles, limits: Limits) -> None:
    """Do a job by the cheapest of its routes. A last, narrower piece may take another route than the rest."""
    widest = limits.widest
    while True:
        batches = _batches(routes, tiles, widest)
        measured = measuring()
        for batch in batches:
            _plan_batch(batch, limits, measured)
        if measured.peak_bytes() <= limits.scratch_bytes or widest == 1:
            break
        widest = ceil_div(widest, 2)
    _run_batches(batches, limits, reserve(limits.alloc, measured))


def _batches(routes: list[Route], tiles: Tiles, widest: int) -> list[Batch]:
    operands = routes[0].operands()
    batches = []
    previous = None
    for alike in _cut(operands, tiles, widest):
        choice = cheapest(routes, alike[0], in_scratch=False)
        batches.append(Batch(alike, routes[choice], is_new_route=previous is None or choice != previous))
        previous = choice
    return batches


def _plan_batch(batch: Batch, limits: Limits, scratch: Scratch) -> Plan:
    """Batches run one after another, so each has all of the scratch."""
    scratch.give_back()
    turns = min(limits.turns, len(batch.pieces))
    return _plan(batch.route, batch.pieces[0], turns, in_scratch=False, scratch=scratch)


def _run_batches(batches: list[Batch], limits: Limits, scratch: Scratch) -> None:
    total = 0
    for batch in batches:
        total += len(batch.pieces)
    index = 0
    for batch in batches:
        plan = _plan_batch(batch, limits, scratch)
        if batch.is_new_route:
            scratch.prepare()
        for turn in range(len(batch.pieces)):
            is_first = turn == 0 and batch.is_new_route
            piece = Piece(
                tiles={}, staged=[], count=plan.count, index=index, remaining=total - index - 1, is_first=is_first
            )
            _run_piece(plan, piece, batch.pieces[turn], turn, limits.engine)
            index += 1


def take_nested(routes: list[Route], tiles: Tiles, scratch: Scratch) -> Plan:
    """For a route's ``take``: plan another job on ``tiles``, which it has just taken, by its cheapest route."""
    return _plan(routes[cheapest(routes, tiles, in_scratch=True)], tiles, turns=1, in_scratch=True, scratch=scratch)


def run_nested(plan: Plan, tiles: Tiles, engine: nisa.engine) -> None:
    """For a route's ``run``: do that job, on flat tiles on lane 0 with the planned shapes and dtypes."""
    piece = Piece(tiles={}, staged=[], count=plan.count, index=0, remaining=0, is_first=True)
    _run_piece(plan, piece, tiles, turn=0, engine=engine)


def nested_ns(routes: list[Route], count: int) -> float:
    """For a route's ``cost``: what that job costs."""
    costs = []
    for route in routes:
        if route.applies(count):
            costs.append(route.cost(count))
    least: float = min(costs)
    return least


def cheapest(routes: list[Route], tiles: Tiles, in_scratch: bool) -> int:
    """The index of the route that costs least for one piece, with its staging. The earlier one wins a tie."""
    count = _leading_columns(routes[0].operands(), tiles)
    candidates = []
    for i in range(len(routes)):
        route = routes[i]
        if route.applies(count):
            candidates.append(i)
    assert len(candidates) > 0, "no route applies to this call, which is a fault in nkilib_ext"
    if len(candidates) == 1:
        return candidates[0]
    costs = []
    for i in candidates:
        costs.append(_cost_with_staging(routes[i], tiles, count, in_scratch))
    return candidates[costs.index(min(costs))]


def _cost_with_staging(route: Route, tiles: Tiles, count: int, in_scratch: bool) -> float:
    cost: float = route.cost(count)
    for operand in route.operands():
        if needs_staging(operand, tiles[operand.name], in_scratch):
            cost += staging_ns(operand, tiles[operand.name], count)
    return cost


def _leading_columns(operands: list[Operand], tiles: Tiles) -> int:
    leader = operands[0]
    return columns(tiles[leader.name])


def _cut(operands: list[Operand], tiles: Tiles, widest: int) -> list[list[Tiles]]:
    """The pieces of a call, in lists of equal width. The widest come first."""
    count = _leading_columns(operands, tiles)
    names = []
    to_cut: list[Tile] = []
    for operand in operands:
        given = tiles[operand.name]
        if isinstance(given, nl.NkiTensor) and columns(given) == count:
            names.append(operand.name)
            to_cut.append(given)
    widths = []
    batches: list[list[Tiles]] = []
    for views in pieces(to_cut, widest):
        piece = {}
        for operand in operands:
            given = tiles[operand.name]
            if operand.name in names:
                given = views[names.index(operand.name)]
            piece[operand.name] = flattened(given) if isinstance(given, nl.NkiTensor) else given
        width = columns(views[0])
        if width not in widths:
            widths.append(width)
            batches.append([])
        batch = batches[widths.index(width)]
        batch.append(piece)
    return batches


def _plan(route: Route, tiles: Tiles, turns: int, in_scratch: bool, scratch: Scratch) -> Plan:
    operands = route.operands()
    count = _leading_columns(operands, tiles)
    plan = Plan(route, operands, count, taken=route.take(count, scratch), stages=[], spares=[])
    for _ in range(turns):
        plan.stages.append([None] * len(operands))
    _take_stages(plan, tiles, is_read=True, in_scratch=in_scratch, scratch=scratch)

    # The spare tiles are dead once the inputs are staged, so the outputs lie on them.
    shared = scratch.overlay()
    for operand in operands:
        given = tiles[operand.name]
        spare = None
        if operand.dtype is not None and converts_apart(operand, given):
            spare = scratch.take(columns(given), operand.dtype, given.shape[0])
        plan.spares.append(spare)
    shared.next_set()
    _take_stages(plan, tiles, is_read=False, in_scratch=in_scratch, scratch=scratch)
    shared.close()
    return plan


def _take_stages(plan: Plan, tiles: Tiles, is_read: bool, in_scratch: bool, scratch: Scratch) -> None:
    for i in range(len(plan.operands)):
        operand = plan.operands[i]
        given = tiles[operand.name]
        if operand.is_read == is_read and needs_staging(operand, given, in_scratch):
            count = plan.count if is_constant(given) else columns(given)
            for stages in plan.stages:
                stages[i] = take_stage(operand, given, count, scratch)


def _run_piece(plan: Plan, piece: Piece, tiles: Tiles, turn: int, engine: nisa.engine) -> None:
    """Stage the inputs among ``tiles``, let the route run on ``piece``, and bring the staged outputs back."""
    stages = plan.stages[turn % len(plan.stages)]
    for i in range(len(plan.operands)):
        operand = plan.operands[i]
        given = tiles[operand.name]
        if stages[i] is None:
            if given is not None and operand.lanes is not None:
                given = given[0 : len(operand.lanes)]
            piece.tiles[operand.name] = given
            continue
        piece.tiles[operand.name] = stages[i]
        piece.staged.append(operand.name)
        # What every piece gets whole is staged once for each turn, unless the route may overwrite it.
        same_for_all = is_constant(given) or columns(given) != plan.count
        still_there = same_for_all and turn >= len(plan.stages) and operand.form != PRIVATE
        if operand.is_read and not still_there:
            stage_in(stages[i], given, operand, plan.spares[i], engine)
    plan.route.run(piece, plan.taken)
    for i in range(len(plan.operands)):
        operand = plan.operands[i]
        if operand.is_written and stages[i] is not None:
            convert(tiles[operand.name], stages[i])
