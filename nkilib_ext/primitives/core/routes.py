"""Carries out a call: cuts its tiles into pieces, chooses the cheapest route, takes scratch, and runs.

A *route* is one algorithm for a job. The choice depends only on shapes and on the chip, so it is made once and
remembered. For that a route is a frozen dataclass that holds no tile and none of the caller's numbers.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, ParamSpec, Protocol

from .copies import convert
from .prices import per_chip
from .scratch import Measure, Scratch, with_scratch
from .staging import Given, Need, Operand, Output, Stage, describe
from .tiles import Alloc, Tile, columns, flattened, pieces

Run = Callable[..., None]  # takes one piece of each operand, in their order
_P = ParamSpec("_P")


class Route(Protocol):
    """``count`` is the columns of a piece. The first operand sets them; one with other columns is never cut."""

    def needs(self) -> Sequence[Need | None]:
        """What it needs of each operand. With ``None`` it gets whatever the caller gave, a number too."""

    def cost(self, count: int) -> float:
        """Roughly how many nanoseconds a piece takes, or ``math.inf`` if the route cannot do the job."""

    def prepare(self, count: int, scratch: Scratch) -> Run:
        """Take scratch, and return the function that issues the instructions.

        This may be called only to measure, so it neither issues an instruction nor looks at the tiles that it takes.
        An output may lie on an input, so the function reads a column of its inputs before it writes that column.
        """


class Limits(NamedTuple):
    widest: int = 2048  # columns in a piece; halved until the scratch fits
    scratch_bytes: int = 32768  # in each lane of SBUF
    turns: int = 1  # with 2, pieces use two sets of scratch in turn, so that several engines can overlap them


USUAL_LIMITS = Limits()


@dataclass(frozen=True, eq=False)
class Plan:
    """A route for pieces of one form, with the staging that they need."""

    route: Route
    count: int
    stages: tuple[Stage | None, ...]
    fewer_lanes: tuple[int | None, ...]  # where the route wants only the first lanes of a tile that is not staged

    def cost(self) -> float:
        return self.route.cost(self.count) + sum(stage.cost() for stage in self.stages if stage)

    def staging_afresh(self) -> "Plan":
        """The same plan, for scratch that does not last from one piece to the next: each writes its own padding."""
        stages = [stage and stage._replace(need=replace(stage.need, private=True)) for stage in self.stages]
        return replace(self, stages=tuple(stages))

    def prepare(self, scratch: Scratch) -> Run:
        run_route = self.route.prepare(self.count, scratch)
        if not any(self.stages) and not any(self.fewer_lanes):
            return run_route
        loads = [stage and stage.prepare(self.count, scratch) for stage in self.stages]

        def run_staged(*given: Tile) -> None:
            tiles = [
                load(each) if load else each[0:lanes] if lanes else each
                for load, lanes, each in zip(loads, self.fewer_lanes, given, strict=True)
            ]
            run_route(*tiles)
            for stage, tile, each in zip(self.stages, tiles, given, strict=True):
                if stage and isinstance(stage.need, Output):
                    convert(each, tile[0 : each.shape[0]])

        return run_staged


_Turn = tuple[Plan, int]


def plans(routes: Sequence[Route], operands: Sequence[Operand | None]) -> list[Plan]:
    """A plan for each route that can do the job."""
    assert operands[0] is not None
    count = operands[0].columns
    able = routes if len(routes) == 1 else [route for route in routes if route.cost(count) < math.inf]
    return [_plan(route, operands, count) for route in able]


def _plan(route: Route, operands: Sequence[Operand | None], count: int) -> Plan:
    stages: list[Stage | None] = []
    fewer_lanes = []
    for need, operand in zip(route.needs(), operands, strict=True):
        stage = lanes = None
        if need is not None and operand is not None:
            if not need.is_met_by(operand):
                stage = Stage.of(need, operand, count)
            elif need.lanes is not None and len(need.lanes) < operand.lanes:
                lanes = len(need.lanes)
        stages.append(stage)
        fewer_lanes.append(lanes)
    return Plan(route, count, tuple(stages), tuple(fewer_lanes))


@per_chip
def cheapest(routes: tuple[Route, ...], *operands: Operand | None) -> Plan:
    """The plan that costs least; the earlier route wins a tie. A route may call this to nest another job in its own."""
    candidates = plans(routes, operands)
    return candidates[0] if len(candidates) == 1 else min(candidates, key=Plan.cost)


def run(routes: Sequence[Route], given: Sequence[Given], alloc: Alloc | None, limits: Limits = USUAL_LIMITS) -> None:
    """Do a job by the cheapest of its routes. A last, narrower piece may take another route than the rest."""
    widest = limits.widest
    while True:
        cut = _pieces(given, widest)
        chosen = [cheapest(tuple(routes), *map(describe, piece)) for piece in cut]
        # The pieces of each plan run together. They count down, so that the last always has turn 0.
        order = sorted(zip(chosen, cut, strict=True), key=lambda each: chosen.index(each[0]))
        work = [((plan, (len(cut) - 1 - index) % limits.turns), piece) for index, (plan, piece) in enumerate(order)]
        turns = tuple(dict.fromkeys(turn for turn, _ in work))
        if widest == 1 or _scratch_bytes(turns) <= limits.scratch_bytes:
            break
        widest //= 2
    runs = with_scratch(alloc, functools.partial(_prepare, turns))
    for turn, piece in work:
        runs[turn](*piece)


def _pieces(given: Sequence[Given], widest: int) -> list[list[Given]]:
    tiles = {index: flattened(each) for index, each in enumerate(given) if isinstance(each, Tile)}
    to_cut = {index: tile for index, tile in tiles.items() if columns(tile) == columns(tiles[0])}
    cut = [tiles | dict(zip(to_cut, views, strict=True)) for views in pieces(list(to_cut.values()), widest)]
    return [[piece.get(index, each) for index, each in enumerate(given)] for piece in cut]


def _prepare(turns: tuple[_Turn, ...], scratch: Scratch) -> dict[_Turn, Run]:
    runs: dict[_Turn, Run] = {}
    for plan, turn in turns:
        if (plan, 1 - turn) not in runs:  # plans run one after another, so each has all of the scratch
            scratch.release()
        scratch.turn = turn
        runs[plan, turn] = plan.prepare(scratch)
    return runs


@per_chip
def _scratch_bytes(turns: tuple[_Turn, ...]) -> int:
    measured = Measure()
    _prepare(turns, measured)
    return 4 * measured.words


def once(function: Callable[_P, None]) -> Callable[_P, None]:
    """A function that acts only when it is first called: for work on an operand that every piece gets whole."""
    pending = [function]

    def first_time(*args: _P.args, **kwargs: _P.kwargs) -> None:
        if pending:
            pending.pop()(*args, **kwargs)

    return first_time
