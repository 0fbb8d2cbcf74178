"""A primitive's call from the command line. The options are the arguments that the catalogue's entries take."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from .. import KEEP, lane_mask
from ..catalog.calls import DEFAULT, AsTile, Call
from ..catalog.device import OPS
from ..catalog.entries import ENTRIES, PRIMITIVES
from ..catalog.entry import Case, Entry, Form
from ..chips import LANES, Target
from ..sim.machine.dtypes import OF_THE_ENGINES, SIZE

_AS_TILE = {"column": AsTile(wide=False), "tile": AsTile(wide=True)}
_MOST_DIGITS = 40  # more than any dtype needs, and few enough to repeat in an error


# These parse the options. argparse shows their names in its errors.
def shape(text: str) -> tuple[int, ...]:
    sizes = tuple(integer(size) if size.isdecimal() else 0 for size in text.split("x"))
    if not 2 <= len(sizes) <= 4 or min(sizes) < 1 or sizes[0] > LANES:
        raise argparse.ArgumentTypeError(f"expected 1 to 128 lanes and 1 to 3 free axes, as in 128x512, got {text!r}")
    return sizes


def integer(text: str) -> int:
    if len(text) > _MOST_DIGITS:
        raise argparse.ArgumentTypeError(f"an integer has at most {_MOST_DIGITS} digits, got {len(text)}")
    return int(text)


def number(text: str) -> float:
    if text.lstrip("-").isdecimal():
        return integer(text)
    if math.isinf(float(text)) and "inf" not in text.lower():
        raise argparse.ArgumentTypeError("the number is too large for any dtype; for an infinity, write inf")
    return float(text)


def lane_list(text: str) -> tuple[int, ...]:
    return tuple(KEEP if lane.upper() == "KEEP" else integer(lane) for lane in text.split(","))


def mask(text: str) -> tuple[int, ...]:
    if not text.lower().startswith("0x"):
        return lane_list(text)
    if int(text, 16) >> 32:
        raise argparse.ArgumentTypeError(f"a mask of bits has 32 of them, got {text}")
    return lane_mask(int(text, 16))


def layout(text: str) -> AsTile:
    """For an operand that can only be a tile: ``_or_as_tile`` has already taken the two good words."""
    raise argparse.ArgumentTypeError(f"expected column or tile, got {text!r}")


def _or_as_tile(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def either(text: str) -> Any:
        return _AS_TILE[text] if text in _AS_TILE else parse(text)

    either.__name__ = parse.__name__  # argparse names it in its errors
    return either


# The arguments that are not plain integers or switches
_KINDS: dict[str, dict[str, Any]] = {
    "op": {"choices": OPS, "help": "default: add"},
    "mask": {"type": mask, "help": "lanes, as in 0,2,5; or 32 bits, as in 0xAAAAAAAA"},
    "lanes": {"type": lane_list, "help": "for permute, as in 3,KEEP,0 (default: reversed)"},
    "fill": {"type": number, "help": "write a negative float with =, as in --fill=-inf"},
    "initial": {"type": number},
    "on_false": {"type": number},
    "dst_dtype": {"choices": OF_THE_ENGINES, "metavar": "DTYPE"},
}


def _options() -> dict[str, dict[str, Any]]:
    """Each argument's settings for argparse. Outputs and functions cannot be given on a command line."""
    options: dict[str, dict[str, Any]] = {}
    operands = {operand.name for entry in ENTRIES.values() for operand in entry.inputs[1:]}
    for entry in ENTRIES.values():
        defaults = Case(entry, Call(entry.name), Form((1, 1), entry.dtypes[0])).arguments
        for name in entry.argument_names:
            if name in (output.name for output in entry.outputs) or callable(defaults.get(name)):
                continue
            if isinstance(defaults.get(name), bool):
                options[name] = {"action": "store_true", "default": None}
            elif name in operands:
                kind = _KINDS.get(name, {"type": layout})
                options[name] = {**kind, "type": _or_as_tile(kind["type"])}
            else:
                options[name] = _KINDS.get(name, {"type": integer, "metavar": "N"})
    return options


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("primitive", choices=PRIMITIVES, metavar="PRIMITIVE", help=", ".join(PRIMITIVES))
    parser.add_argument("--shape", type=shape, help="of src, as lanes x columns (default: 128x512)")
    parser.add_argument(
        "--dtype", choices=OF_THE_ENGINES, metavar="DTYPE", help="default: float32, where it takes floats"
    )
    engines = list(dict.fromkeys(name for entry in ENTRIES.values() for name in entry.engine_names))
    parser.add_argument("--engine", choices=engines, help="the route to list; all are priced")
    description = "An operand that is known only at run time takes `column` for one column, or `tile` for all."
    group = parser.add_argument_group("the primitive's own arguments", description)
    for name, settings in _options().items():
        group.add_argument(_flag(name), **settings)


def _given_arguments(args: argparse.Namespace, entry: Entry) -> dict[str, Any]:
    given = {name: value for name in _options() if (value := getattr(args, name)) is not None}
    if entry.name == "branch" and "mask" in given:  # the command's name for a predicate that is a list of lanes
        given["predicate"] = given.pop("mask")
    for name, value in given.items():
        if name not in entry.argument_names or name in (output.name for output in entry.outputs):
            raise ValueError(f"{entry.name} takes no {_flag(name)}")
        if isinstance(value, AsTile) and name not in (operand.name for operand in entry.inputs):
            raise ValueError(f"{entry.name} needs {_flag(name)} at trace time, so it cannot be a tile")
        if name in ("k", "partitions") and not 1 <= value <= LANES:
            raise ValueError(f"{_flag(name)} must be from 1 to {LANES}, got {value}")
    if args.engine not in (None, DEFAULT) and "engine" not in entry.parameters:
        raise ValueError(f"{entry.name} takes no --engine")
    return given


def chosen_case(args: argparse.Namespace, target: Target) -> Case:
    entry = ENTRIES[args.primitive]
    dtype = args.dtype or entry.dtypes[0]
    tile = Form(args.shape, dtype) if args.shape else entry.nearest_tile(Form((LANES, 512), dtype))
    if math.prod(tile.shape[1:]) * SIZE[dtype] > target.sbuf_bytes:
        raise ValueError(f"a {tile} tile does not fit {target.name}'s {target.sbuf_bytes:,} bytes a lane")
    return Case(entry, Call(entry.name, args.engine or DEFAULT, **_given_arguments(args, entry)), tile)
