"""Runs nki-library's own tests, unchanged, on the embedded simulator, and counts the verdicts."""

import argparse
import logging
import os
import random
import resource
import signal
import sys
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from nkilib_ext import SimulationError, SimulationWarning

from . import stand_ins
from .choosing import choose
from .running import Mismatch, Runner, TooLarge

MAX_BYTES = 4 * 2**30
MAX_INSTRUCTIONS = 60_000


def _out_of_time(*_):
    raise TooLarge


def _verdict(error):
    if isinstance(error, TooLarge | MemoryError) or any(
        sign in str(error) for sign in ("NKILIB_EXT_MAX_", "can't allocate memory", "can't start new thread")
    ):
        return "too large"
    if isinstance(error, stand_ins.NeedsMx) or any(name in str(error) for name in stand_ins.MX_DTYPES):
        return "needs MX"
    if isinstance(error, Mismatch):
        return "differs"
    return "refused" if isinstance(error, SimulationError) else "fails in the library's Python"


class Survey:
    """A pytest plugin in place of the library's ``conftest.py``."""

    def __init__(self, options):
        self.options = options
        self.verdicts = Counter()
        self.warnings = {}
        self.outgrown = set()  # the tests that have reached a case that is too large

    @pytest.fixture
    def test_manager(self):
        return Runner()

    @pytest.fixture
    def collector(self):
        return MagicMock()

    @pytest.fixture
    def emitter(self):
        return MagicMock()

    @pytest.fixture
    def platform_target(self):
        from test.utils.common_dataclasses import Platforms

        return Platforms(self.options.target)

    def pytest_generate_tests(self, metafunc):
        """The library has two kinds of sweep, and its own generator for each."""
        from test.utils import coverage_parametrized_tests as coverage
        from test.utils.ranged_test_harness import RangeTestHarness

        random.seed(0)
        if "range_test_options" in metafunc.fixturenames:
            ids, cases = RangeTestHarness(metafunc.function.range_test_config).get_unique_test_cases()
            metafunc.parametrize("range_test_options", cases, ids=ids)
        elif marker := metafunc.definition.get_closest_marker("coverage_parametrize"):
            settings = ("coverage", "filter", "enable_", "n_tests_per_", "max_invalid_")
            ranges = {name: values for name, values in marker.kwargs.items() if not name.startswith(settings)}
            valid = marker.kwargs.get("filter")
            cases = coverage.generate_parametrized_test_case(ranges, "singles", valid, False, False)
            names, values, ids = coverage.extract_parametrize_args(ranges, cases)
            metafunc.parametrize(names, values, ids=ids)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        by_test = defaultdict(list)
        for item in items:
            excluded = [each for mark in item.iter_markers("platforms") for each in mark.kwargs.get("exclude", [])]
            if "test_manager" in item.fixturenames and self.options.target not in map(str, excluded):
                by_test[item.nodeid.partition("[")[0]].append(item)
        items[:] = [item for cases in by_test.values() for item in choose(cases, self.options.cases)]

    def pytest_pyfunc_call(self, pyfuncitem):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002, the library draws from the global one
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        start, detail = time.process_time(), ""
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                if pyfuncitem.function in self.outgrown:
                    raise TooLarge
                signal.setitimer(signal.ITIMER_PROF, self.options.seconds)
                pyfuncitem.obj(**arguments)
                verdict = arguments["test_manager"].verdict
            except pytest.skip.Exception:
                verdict = "is skipped by the library"
            except (Exception, TooLarge, stand_ins.NeedsMx) as error:
                verdict, detail = _verdict(error), f"{type(error).__name__}: {error}"
                if self.options.tracebacks:
                    raise
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        for each in caught:
            if each.category is SimulationWarning:
                self.warnings[each.filename, each.lineno] = str(each.message).partition("\n")[0]
        if verdict == "too large":
            self.outgrown.add(pyfuncitem.function)
        self.verdicts[verdict] += 1
        self._say(f"{verdict} ({time.process_time() - start:.1f} s): {pyfuncitem.nodeid.rpartition('/')[2]}")
        if detail and verdict not in ("too large", "needs MX"):
            self._say("    " + "\n    ".join(detail.splitlines()[:2]))
        return True

    def pytest_report_teststatus(self, report):
        return (report.outcome, "", "") if report.skipped or (report.passed and report.when == "call") else None

    def pytest_unconfigure(self):
        for (file, line), message in sorted(self.warnings.items()):
            self._say(f"warning at {Path(file).name}:{line}: {message}")
        self._say("; ".join(f"{verdict}: {count}" for verdict, count in self.verdicts.most_common()))

    def _say(self, line):
        print(line, file=sys.__stdout__, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest, such as -k attention.")
    parser.add_argument("checkout", type=Path, help="of github.com/aws-neuron/nki-library")
    parser.add_argument("--cases", type=int, default=3, help="the most cases of each test")
    parser.add_argument("--seconds", type=float, default=10, help="of CPU time for each case")
    parser.add_argument("--target", default="trn2", choices=("trn1", "trn2", "trn3"))
    parser.add_argument("--tracebacks", action="store_true", help="let pytest report each failure")
    options, for_pytest = parser.parse_known_args()
    checkout = options.checkout.resolve()
    os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"] = options.target
    os.environ["NKILIB_EXT_MAX_INSTRUCTIONS"] = str(MAX_INSTRUCTIONS)
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGPROF, _out_of_time)
    logging.disable()
    stand_ins.install(checkout)
    os.chdir(checkout / "test/integration")
    quiet = ["-qq", "--capture=sys", "--disable-warnings", "--assert=plain", "--continue-on-collection-errors"]
    return pytest.main(["--noconftest", "-p", "no:cacheprovider", *quiet, *for_pytest], [Survey(options)])


if __name__ == "__main__":
    sys.exit(main())
