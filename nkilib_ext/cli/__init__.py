"""The ``nkilib-ext`` command."""

import argparse
import os
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__, sdk
from ..backend import BACKEND_VARIABLE, backend_name
from ..chips import TARGETS
from ..profiler.tables import printable
from . import compare, explain, run, selftest, streams

_LONGEST_ERROR = 600  # an error may repeat an argument of any length


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{self.prog}: {message}")


def _parser() -> argparse.ArgumentParser:
    description = "Explain, run and test NKI code that crosses lanes. All times are modelled, never measured."
    parser = _Parser(prog="nkilib-ext", description=description)
    parser.add_argument("--version", action="version", version=f"nkilib-ext {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers: list[argparse.ArgumentParser] = [parser]
    for name, module in (("explain", explain), ("run", run), ("compare", compare), ("selftest", selftest)):
        parsers.append(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
        module.add_arguments(parsers[-1])
        parsers[-1].set_defaults(handler=module.main)
    for each in parsers:  # so that these may stand before or after the command
        each.add_argument("--target", choices=TARGETS, default=argparse.SUPPRESS, help="the chip (default: trn2)")
        each.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print figures as JSON")
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    """What follows `run`'s script never meets argparse, which would drop a ``--`` and trip on a word like ``--=``."""
    parser = _parser()

    def parse(words: Sequence[str]) -> argparse.Namespace:
        return parser.parse_args(words, argparse.Namespace(target=None, json=False))

    first_after_run = argv.index("run") + 1 if "run" in argv else len(argv)
    for end in range(first_after_run + 1, len(argv) + 1):
        try:
            args = parse(argv[:end])
        except _UsageError:
            continue
        if args.command == "run":
            args.arguments = list(argv[end:])
            return args
    return parse(argv)


def _needed_environment(command: str) -> dict[str, str]:
    """What had to be set before `nki` was imported, and was not. Only `selftest` uses AWS's."""
    if backend_name() == "embedded":
        return {}
    needed = sdk.environment() if command == "selftest" else {BACKEND_VARIABLE: "embedded"}
    return {name: value for name, value in needed.items() if os.environ.get(name) != value}


def _complain(message: str) -> None:
    first_line = message.partition("\n")[0]
    print(textwrap.shorten(printable(first_line), _LONGEST_ERROR, placeholder=" ..."), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    owns_process = argv is None
    argv = sys.argv[1:] if argv is None else argv
    try:
        args = _parse(argv)
    except _UsageError as error:
        _complain(str(error))
        raise SystemExit(2) from None
    try:
        if needed := _needed_environment(args.command):
            return subprocess.call([sys.executable, "-m", "nkilib_ext.cli", *argv], env=os.environ | needed)
        status: int = args.handler(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except (AssertionError, ValueError, RuntimeError, OSError, OverflowError, MemoryError) as error:
        _complain(f"nkilib-ext {args.command}: {str(error) or type(error).__name__}")
        return 1
    if args.json and owns_process:
        streams.send_output_to_stderr()  # a script's threads and exit handlers may have more to say
    return status
