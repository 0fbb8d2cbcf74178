"""Show the instructions that a primitive issues, which lane feeds which, and its modelled cost."""

import argparse
import json
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from ..catalog.calls import DEFAULT
from ..catalog.entry import Case
from ..catalog.pricing import Price, baselines_for, by_hand, price_case
from ..profiler import pictures
from ..profiler.tables import microseconds, table
from ..sim.machine.events import Event
from ..sim.machine.targets import find_target
from . import call_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    call_options.add_arguments(parser)
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also save the picture")


def _prices(case: Case, target: str) -> dict[str, Price | str]:
    """By route, the chosen one first, and then by baseline. A route that refuses the call gives its reason."""
    chosen = price_case(case, target)
    uses_scalar = "engine" in case.entry.parameters and any(each.engine == "scalar" for each in chosen.instructions)
    name = "vector" if case.engine == DEFAULT and not uses_scalar else case.engine
    prices: dict[str, Price | str] = {f"{name} engine": chosen}
    for other in case.entry.engine_names[1:]:
        if other != name:
            try:
                prices[f"{other} engine"] = price_case(case.on_engine(other), target)
            except AssertionError as refusal:
                prices[f"{other} engine"] = str(refusal).splitlines()[0]
    if not baselines_for(case):
        prices["baseline"] = "none is written for these arguments; try a whole tile of floats, with no mask"
    for name, baseline in baselines_for(case).items():
        try:
            prices[f"baseline: {name}"] = price_case(by_hand(baseline, case), target, baseline.function)
        except AssertionError:
            prices[f"baseline: {name}"] = "it cannot take this tile"
    return prices


def main(args: argparse.Namespace) -> int:
    target = find_target(args.target)
    case = call_options.chosen_case(args, target)
    sizes, dtype = case.tile
    prices = _prices(case, target.name)
    chosen = next(iter(prices.values()))
    assert isinstance(chosen, Price)
    title = f"{case.entry.name} on {'x'.join(map(str, sizes))} {dtype}, {target.name}"
    if args.svg:
        args.svg.write_text(pictures.svg(title, chosen.instructions), encoding="utf-8")
    if args.json:
        facts = {"primitive": case.entry.name, "shape": sizes, "dtype": dtype, "target": target.name}
        costs = {name: {"refused": each} if isinstance(each, str) else each.to_dict() for name, each in prices.items()}
        print(json.dumps({"version": 1, **facts, "costs": costs, "steps": list(map(_step, chosen.instructions))}))
    else:
        _show(title, chosen, prices)
    return 0


def _step(instruction: Event) -> dict[str, Any]:
    out = instruction.outputs[0]
    facts = {"name": instruction.name, "engine": instruction.engine, "op": instruction.op}
    return {**facts, "columns": out.elements, "dtype": out.dtype, "feeds": pictures.feeds(instruction)}


def _show(title: str, chosen: Price, prices: dict[str, Price | str]) -> None:
    console = Console()
    console.print(Text(title, style="bold"))
    console.print(Text("A shuffle's strip shows which place in its quadrant feeds each; a dot is left alone.\n"))
    steps = []
    for step in chosen.instructions:
        route = pictures.lane_range(step.outputs[0])
        route += f" < {pictures.lane_range(step.inputs[0])}" if step.inputs else ""
        steps.append([step.name, route, pictures.strip(step), step.outputs[0].elements])
    console.print(table(["Instruction", "Lanes", pictures.PLACES, "Columns"], steps, 3))
    priced = {name: each for name, each in prices.items() if isinstance(each, Price)}
    rows = [
        [name, len(each.instructions), *(microseconds(ns, each.timing.at_least) for ns in (each.plain, each.cautious))]
        for name, each in priced.items()
    ]
    console.print()
    console.print(table(["Route", "Instructions", "Modelled", "Cautious"], rows))
    for name, each in prices.items():
        if isinstance(each, str):
            console.print(Text(f"No {name}: {each}"))
