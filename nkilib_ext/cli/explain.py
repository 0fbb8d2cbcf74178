"""Show the instructions that a primitive issues, which lane feeds which, and its modelled cost."""

import argparse
import json
import math
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .. import SimulationWarning
from ..catalog.calls import DEFAULT
from ..catalog.entry import Case
from ..catalog.pricing import Price, baselines_for, by_hand, price_case
from ..chips import find_target
from ..profiler import pictures
from ..profiler.tables import table
from ..sim.machine.trace.events import Event
from . import call_options, streams

_LONGEST_LIST = 200  # of instructions; a longer one is summed up


class OnEngine(NamedTuple):
    """The call on one engine, with its price."""

    case: Case
    price: Price

    @property
    def name(self) -> str:
        """The default counts as the Vector Engine alone, unless it hands copies to the Scalar Engine."""
        can_choose = "vector" in self.case.entry.engine_names
        differs = can_choose and any(each.engine == "scalar" for each in self.price.instructions)
        return "vector engine" if self.case.engine == DEFAULT and not differs else f"{self.case.engine} engine"


class Comparison(NamedTuple):
    """The dictionaries are keyed by the name of a row, such as "tensor engine" or "baseline: plain butterfly"."""

    chosen: Price
    engines: dict[str, OnEngine]
    baselines: dict[str, Price]
    refusals: dict[str, str]

    @property
    def prices(self) -> dict[str, Price]:
        return {name: each.price for name, each in self.engines.items()} | self.baselines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    call_options.add_arguments(parser)
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also save the picture")
    parser.add_argument("--instructions", action="store_true", help="trace and list them all, however many")


def _instruction_limit(case: Case) -> int:
    """About as many as can be simulated in a second or two, on a tile this wide."""
    return min(max(2_000_000 // math.prod(case.tile.shape[1:]), 1500), 8000)


def _compare(case: Case, target: str, limit: int | None) -> Comparison:
    chosen = OnEngine(case, price_case(case, target, limit=limit))
    engines: dict[str, OnEngine] = {}
    baselines, refusals = {}, {}
    for engine in case.entry.engine_names:
        if f"{engine} engine" in engines:  # the default has taken this row
            continue
        other = case.on_engine(engine)
        try:
            priced = chosen if engine == case.engine else OnEngine(other, price_case(other, target, limit=limit))
        except AssertionError as refusal:
            refusals[f"{engine} engine"] = str(refusal).splitlines()[0]
        else:
            engines[priced.name] = priced
    if not baselines_for(case):
        refusals["baseline"] = "none is written for these arguments; try a whole tile of floats, with no mask"
    for name, baseline in baselines_for(case).items():
        try:
            baselines[f"baseline: {name}"] = price_case(by_hand(baseline, case), target, baseline.function, limit)
        except AssertionError:
            refusals[f"baseline: {name}"] = "it cannot take this tile"
    chosen_first = dict(sorted(engines.items(), key=lambda row: row[1] is not chosen))
    return Comparison(chosen.price, chosen_first, baselines, refusals)


def _verdict(engines: dict[str, OnEngine]) -> dict[str, str | None]:
    """The fastest engine, what choosing it costs, and both as a sentence. The default wins a tie."""
    default = next(each for each in engines.values() if each.case.engine == DEFAULT)
    traced = [each for each in engines.values() if each.price.is_whole] or [default]
    fastest = min(traced, key=lambda each: (each.price.plain, each is not default))
    rivals = [each.price for each in engines.values() if each is not fastest]
    could_still_win = [not rival.is_whole and rival.plain <= fastest.price.plain for rival in rivals]
    if rivals and (any(could_still_win) or not fastest.price.is_whole):
        advice = "Tracing stopped early, so the fastest engine is not known. Pass --instructions to trace them all."
        return {"engine": None, "exactness": None, "advice": advice}
    opted = fastest.case.opted_engine
    exactness = opted.exactness if opted else "it gives up no exactness"
    if fastest is default:
        choice = "the default engine" if rivals else "the default engine, the only one for this call"
    else:
        gain = f"{default.price.plain / fastest.price.plain:.2f} times"
        if not default.price.is_whole:
            gain = f"at least {gain}"
        choice = f"engine=nisa.engine.{fastest.case.engine}, {gain} as fast as the default if that engine is free"
    advice = f"Fastest, as modelled: {choice}. {exactness[0].upper()}{exactness[1:]}."
    return {"engine": fastest.case.engine, "exactness": exactness, "advice": advice}


def main(args: argparse.Namespace) -> int:
    target = find_target(args.target)
    case = call_options.chosen_case(args, target)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SimulationWarning)
        comparison = _compare(case, target.name, None if args.instructions else _instruction_limit(case))
    notes = list(dict.fromkeys(str(each.message).splitlines()[0] for each in caught))
    title = f"{case.entry.name} on {'x'.join(map(str, case.tile.shape))} {case.tile.dtype}, {target.name}"
    if args.svg:
        instructions = comparison.chosen.instructions
        part = "" if comparison.chosen.is_whole else f": its first {len(instructions):,} instructions"
        args.svg.write_text(pictures.svg(title + part, instructions), encoding="utf-8")
    if args.json:
        print(json.dumps(_as_dict(case, target.name, comparison, notes)))
    else:
        _show(title, comparison, notes, lists_all=args.instructions)
    return 0


def _as_dict(case: Case, target: str, comparison: Comparison, notes: list[str]) -> dict[str, Any]:
    costs = {name: price.to_dict() for name, price in comparison.prices.items()}
    costs |= {name: {"refused": reason} for name, reason in comparison.refusals.items()}
    return {
        "version": 1,
        "primitive": case.entry.name,
        **case.tile._asdict(),
        "target": target,
        "costs": costs,
        "fastest": _verdict(comparison.engines),
        "warnings": notes,
        "steps": [_step(each) for each in comparison.chosen.instructions],
    }


def _show(title: str, comparison: Comparison, notes: list[str], lists_all: bool) -> None:
    streams.escape_what_cannot_be_encoded()
    console, chosen = Console(), comparison.chosen
    console.print(Text(title, style="bold"))
    if lists_all or len(chosen.instructions) <= _LONGEST_LIST:
        _list_instructions(console, chosen)
    else:
        _count_instructions(console, chosen)
    console.print()
    console.print(_costs(comparison.prices))
    for name, reason in comparison.refusals.items():
        console.print(Text(f"No {name}: {reason}"))
    for note in notes:
        console.print(Text(f"Warning: {note}"))
    console.print(Text(f"\n{_verdict(comparison.engines)['advice']}"))


def _step(instruction: Event) -> dict[str, Any]:
    out = instruction.outputs[0]
    facts = {"name": instruction.name, "engine": instruction.engine, "op": instruction.op}
    return {**facts, "columns": out.elements, "dtype": out.dtype, "feeds": pictures.feeds(instruction)}


def _count_instructions(console: Console, price: Price) -> None:
    which = "its" if price.is_whole else "its first"
    console.print(Text(f"A summary of {which} {len(price.instructions):,} instructions; --instructions lists all.\n"))
    counts = Counter((each.name, each.engine) for each in price.instructions).most_common()
    rows = [[name, engine, f"{count:,}"] for (name, engine), count in counts]
    console.print(table(["Instruction", "Engine", "Count"], rows, text_columns=2))


def _list_instructions(console: Console, price: Price) -> None:
    console.print(Text("A shuffle's strip shows which place in its quadrant feeds each; a dot is left alone.\n"))
    steps = []
    for step in price.instructions:
        lanes = pictures.lane_range(step.outputs[0])
        lanes += f" < {pictures.lane_range(step.inputs[0])}" if step.inputs else ""
        steps.append([step.name, lanes, pictures.strip(step), step.outputs[0].elements])
    console.print(table(["Instruction", "Lanes", pictures.PLACES, "Columns"], steps, text_columns=3))


def _costs(prices: dict[str, Price]) -> Table:
    rows = []
    for name, price in prices.items():
        figures = [f"{len(price.instructions):,}", *(f"{ns / 1000:,.2f} us" for ns in (price.plain, price.cautious))]
        rows.append([name, *(figure if price.is_whole else f"over {figure}" for figure in figures)])
    return table(["Route", "Instructions", "Modelled", "Cautious"], rows)
