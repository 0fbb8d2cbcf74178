"""The ``nkilib-ext`` command."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..backend import BACKEND_VARIABLE, backend_name
from ..profiler.tables import printable
from ..sim.machine.targets import TARGETS
from . import explain, run, selftest


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\n")


def _parser() -> argparse.ArgumentParser:
    description = "Explain, run and test NKI code that crosses lanes. All times are modelled, never measured."
    parser = _Parser(prog="nkilib-ext", description=description)
    parser.add_argument("--version", action="version", version=f"nkilib-ext {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers: list[argparse.ArgumentParser] = [parser]
    for name, module in (("explain", explain), ("run", run), ("selftest", selftest)):
        parsers.append(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
        module.add_arguments(parsers[-1])
        parsers[-1].set_defaults(handler=module.main)
    for each in parsers:  # so that these may stand before or after the command
        each.add_argument("--target", choices=TARGETS, default=argparse.SUPPRESS, help="the chip (default: trn2)")
        each.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print figures as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = _parser().parse_args(argv, argparse.Namespace(target=None, json=False))
    if args.command != "selftest" and backend_name() != "embedded":
        # AWS's nki is loaded by now, and these commands need ours in its place.
        command = [sys.executable, "-m", "nkilib_ext.cli", *argv]
        return subprocess.call(command, env={**os.environ, BACKEND_VARIABLE: "embedded"})
    try:
        status: int = args.handler(args)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (AssertionError, ValueError, RuntimeError, OSError) as error:
        print(f"nkilib-ext {args.command}: {printable(str(error).splitlines()[0])}", file=sys.stderr)
        return 1
    return status
