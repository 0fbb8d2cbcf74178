"""A mask that is a tile. Every route takes one in the same way: the masked elements are replaced before it runs."""

from dataclasses import dataclass
from typing import Any

import nki.language as nl

from ..core.copies import copy, fill
from ..core.flags import choose_ns, flags_ns, take_flags
from ..core.moving import issue, plan_move
from ..core.planner import Step
from ..core.prices import fill_ns
from ..core.running import Limits, Piece, Route, Tiles, run_cheapest
from ..core.scratch import Scratch
from ..core.staging import ON_LANE_ZERO, PRIVATE, Operand, reads, writes
from ..core.tiles import columns
from ..core.types import Tile


def run_masked(routes: list[Route], tiles: Tiles, limits: Limits, mask: Any, name: str, replacement: float) -> None:
    """As ``run_cheapest``. If ``mask`` is a tile, the routes see ``replacement`` in operand ``name`` where it is 0."""
    if not isinstance(mask, nl.NkiTensor):
        run_cheapest(routes, tiles, limits)
        return
    masked = []
    for route in routes:
        masked.append(Masked(route, name, tiles[name].shape[0], tiles[name].dtype, replacement, limits.turns))
    tiles["mask"] = mask
    run_cheapest(masked, tiles, limits)


@dataclass
class Masked(nl.NKIObject):
    route: Route
    name: str  # of the operand that the mask is for
    lanes: int  # of that operand, as the caller gave it
    dtype: str  # likewise
    replacement: float
    turns: int  # as in the call's limits

    def applies(self, count: int) -> bool:
        return bool(self.route.applies(count))

    def cost(self, count: int) -> float:
        return float(self.route.cost(count)) + flags_ns(count) + fill_ns(count) + choose_ns(count)

    def _wanted(self) -> Operand:
        """How the route wants the operand."""
        found: list[Operand] = []
        for operand in self.route.operands():
            if operand.name == self.name:
                found.append(operand)
        return found[0]

    def operands(self) -> list[Operand]:
        operands = []
        for operand in self.route.operands():
            if operand.name == self.name:
                operands.append(reads(self.name, ON_LANE_ZERO, operand.dtype, operand.lanes, operand.pad))
            else:
                operands.append(operand)
        # The mask follows its operand to whichever lanes the route wants, and lets the route's padding through.
        return operands + [reads("mask", lanes=self._wanted().lanes, pad=1)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        wanted = self._wanted()
        lanes = self.lanes if wanted.lanes is None else len(wanted.lanes)
        taken = {"route": self.route.take(count, scratch), "kept": [], "has_flags": False}
        taken["flags"] = take_flags(count, lanes, scratch)
        for _ in range(self.turns):
            taken["kept"].append(scratch.take(count, self.dtype if wanted.dtype is None else wanted.dtype, lanes))
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        kept = taken["kept"][piece.index % self.turns]
        flags = taken["flags"]
        if not taken["has_flags"]:
            flags.set_where(piece.tile("mask"), nl.not_equal)
            taken["has_flags"] = columns(piece.tile("mask")) < piece.count  # one column serves every piece
        fill(kept, self.replacement)
        flags.choose(kept, piece.tile(self.name))
        piece.tiles[self.name] = kept
        piece.staged.append(self.name)
        self.route.run(piece, taken["route"])


def exchange_masked(dst: Tile, src: Tile, partners: list[int], mask: Tile, limits: Limits) -> None:
    """``dst[i] = src[partners[i]]`` where both lanes are flagged in ``mask``, and ``src[i]`` elsewhere."""
    route = MaskedExchange(len(partners), src.dtype, plan_move(partners, len(partners)))
    run_cheapest([route], {"dst": dst, "src": src, "mask": mask}, limits)


@dataclass
class MaskedExchange(nl.NKIObject):
    lanes: int
    dtype: str
    steps: list[Step]  # that bring each lane what its partner holds

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [writes("dst"), reads("src", PRIVATE), reads("mask")]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        return {
            "flags": take_flags(count, self.lanes, scratch),
            "partner_flags": take_flags(count, self.lanes, scratch),
            "partners": scratch.take(count, self.dtype, self.lanes),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        values = piece.tile("src")
        flags = taken["flags"]
        flags.set_where(piece.tile("mask"), nl.not_equal)
        issue(taken["partners"], values, self.steps)
        issue(taken["partner_flags"].words, flags.words, self.steps)
        flags.intersect(taken["partner_flags"])
        flags.choose(values, taken["partners"])
        copy(piece.tile("dst"), values)
