"""Show the instructions that a primitive issues, which lane feeds which, and its modelled cost."""

import argparse
import inspect
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

import nkilib_ext

from ..catalog.calls import OPS, Call
from ..catalog.expectations import PRIMITIVES
from ..catalog.pricing import Price, baselines_for, price, price_baseline
from ..profiler import pictures
from ..profiler.tables import microseconds, table
from ..sim.machine.dtypes import SIZE, STORAGE
from ..sim.machine.events import KEEP, Event
from ..sim.machine.targets import LANES, find_target

_COUNTS = ("width", "lane", "offset", "delta", "shift", "dst_start", "src_start", "count", "k", "partitions")
_OPTIONS = ("op", "engine", "mask", "lanes", "fill", "initial", "reverse", *_COUNTS)
_TOLD_BY_DST = {
    "k": ("topk",),
    "partitions": ("stream_shuffle_broadcast", "broadcast", "broadcast_column", "copy_lanes"),
    "mask": ("branch",),
}


def shape(text: str) -> tuple[int, ...]:
    sizes = tuple(int(size) if size.isdecimal() else 0 for size in text.split("x"))
    if not 2 <= len(sizes) <= 4 or min(sizes) < 1 or sizes[0] > LANES:
        raise argparse.ArgumentTypeError(f"expected 1 to 128 lanes and 1 to 3 free axes, as in 128x512, got {text!r}")
    return sizes


def lane_list(text: str) -> tuple[int, ...]:
    return tuple(KEEP if lane.upper() == "KEEP" else int(lane) for lane in text.split(","))


def mask(text: str) -> tuple[int, ...]:
    if not text.lower().startswith("0x"):
        return lane_list(text)
    if int(text, 16) >> 32:
        raise argparse.ArgumentTypeError(f"a mask of bits has 32 of them, got {text}")
    return nkilib_ext.lane_mask(int(text, 16))


def number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("primitive", choices=PRIMITIVES, metavar="PRIMITIVE", help=", ".join(PRIMITIVES))
    parser.add_argument("--shape", type=shape, help="of src, as lanes x columns (default: 128x512)")
    parser.add_argument("--dtype", choices=STORAGE, default="float32", metavar="DTYPE", help="default: float32")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also save the picture")
    group = parser.add_argument_group("the primitive's own arguments")
    group.add_argument("--op", choices=OPS, help="default: add")
    group.add_argument("--engine", choices=("vector", "tensor"), help="the route to list; both are priced")
    group.add_argument("--mask", type=mask, help="lanes, as in 0,2,5; or 32 bits, as in 0xAAAAAAAA")
    group.add_argument("--lanes", type=lane_list, help="for permute, as in 3,KEEP,0 (default: reversed)")
    group.add_argument("--fill", type=number, help="write a negative float with =, as in --fill=-inf")
    group.add_argument("--initial", type=number)
    group.add_argument("--reverse", action="store_true", default=None)
    for name in _COUNTS:
        group.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N")


def _call(args: argparse.Namespace, lanes: int) -> Call:
    name = args.primitive
    given = {option: getattr(args, option) for option in _OPTIONS if getattr(args, option) is not None}
    for option in given:
        if option not in _parameters(name) and name not in _TOLD_BY_DST.get(option, ()):
            raise ValueError(f"{name} takes no --{option.replace('_', '-')}")
    for option in ("k", "partitions"):
        if not 1 <= given.get(option, 1) <= LANES:
            raise ValueError(f"--{option} must be from 1 to {LANES}, got {given[option]}")
    room = min(given.get("partitions", lanes) - given.get("dst_start", 0), lanes - given.get("src_start", 0))
    defaults = {"lanes": tuple(reversed(range(lanes))), "k": min(8, lanes), "count": max(room, 1)}
    return Call(name, **{**defaults, **given})


def _parameters(name: str) -> Any:
    return inspect.signature(getattr(nkilib_ext, name)).parameters


def _prices(call: Call, sizes: tuple[int, ...], dtype: str, target: str) -> dict[str, Price | str]:
    """By route, the chosen one first, and then by baseline. A route that refuses the call gives its reason."""
    prices: dict[str, Price | str] = {f"{call.engine} engine": price(call, sizes, dtype, target)}
    if "engine" in _parameters(call.name):
        other = replace(call, engine="vector" if call.engine == "tensor" else "tensor")
        try:
            prices[f"{other.engine} engine"] = price(other, sizes, dtype, target)
        except AssertionError as refusal:
            prices[f"{other.engine} engine"] = str(refusal).splitlines()[0]
    if not baselines_for(call, dtype):
        prices["baseline"] = "none is written for these arguments; try a whole tile of floats, with no mask"
    for name in baselines_for(call, dtype):
        try:
            prices[f"baseline: {name}"] = price_baseline(name, call, sizes, dtype, target)
        except AssertionError:
            prices[f"baseline: {name}"] = "it cannot take this tile"
    return prices


def main(args: argparse.Namespace) -> int:
    sizes = args.shape or ((LANES, 1) if args.primitive == "broadcast_column" else (LANES, 512))
    target = find_target(args.target)
    if math.prod(sizes[1:]) * SIZE[args.dtype] > target.sbuf_bytes:
        raise ValueError(f"a {sizes} {args.dtype} tile does not fit {target.name}'s {target.sbuf_bytes:,} bytes a lane")
    call = _call(args, sizes[0])
    prices = _prices(call, sizes, args.dtype, target.name)
    chosen = prices[f"{call.engine} engine"]
    assert isinstance(chosen, Price)
    title = f"{call.name} on {'x'.join(map(str, sizes))} {args.dtype}, {target.name}"
    if args.svg:
        args.svg.write_text(pictures.svg(title, chosen.instructions), encoding="utf-8")
    if args.json:
        facts = {"primitive": call.name, "shape": sizes, "dtype": args.dtype, "target": target.name}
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
