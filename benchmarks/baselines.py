"""The check that no default is behind its plain baseline, at any width, dtype or target.

Times are taken in program order, so that no verdict leans on the compiler.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nkilib_ext.catalog.entry import Baseline, Case
from nkilib_ext.catalog.pricing import baselines_for

from .primitives import JOBS, TARGETS, case_for, cost, cost_by_hand
from .tables import Row, Section

# Both sides of each width at which an instruction, a bank of PSUM or a piece of a tile runs out, and some between
SWEEP_COLUMNS = (1, 3, 8, 32, 33, 64, 65, 97, 128, 129, 256, 257, 400, 512, 513, 1025, 2049, 4097)
# Each dtype on each target, in an order in which any three in a row meet all the dtypes and all the targets
_SETTINGS = [
    (dtype, TARGETS[(i + turn) % 3]) for turn in range(3) for i, dtype in enumerate(("float32", "bfloat16", "float16"))
]
_LEVEL = 1.02  # the ratio of times up to which one call is not behind another
# The contract costs something that these baselines do not pay: a fixed order of additions, or a copy so as to work in
# place. So they are compared only from this many columns on, as the manual says.
_FAIR_FROM = {"plain ladder": 400, "shuffle per pair": math.inf, "plain select": math.inf}


class Worst(NamedTuple):
    ratio: float
    where: str


def _fair_baselines(case: Case) -> list[Baseline]:
    plain = [each for each in baselines_for(case).values() if not each.is_expert]
    return [each for each in plain if case.tile.shape[1] >= _FAIR_FROM.get(each.name, 0)]


@functools.cache
def worst_ratio(label: str, widths: tuple[int, ...]) -> Worst | None:
    """Of the default's time to the baseline's. The widths take turns with the dtypes and targets, three each."""
    (name, job), settings, ratios = JOBS[label], itertools.cycle(_SETTINGS), []
    for columns in widths:
        for dtype, target in itertools.islice(settings, 3):
            case = case_for(name, replace(job, dtype=dtype) if job.dtype == "float32" else job, columns)
            for baseline in _fair_baselines(case):
                ratio = cost(case, target).in_order / cost_by_hand(baseline, case, target).in_order
                ratios.append(Worst(ratio, f"{case.tile}, {target}"))
    return max(ratios, default=None)


def checked() -> list[str]:
    """The labels of the jobs that have a plain baseline."""
    return [label for label, job in JOBS.items() if _fair_baselines(case_for(*job, max(SWEEP_COLUMNS)))]


def behind(labels: Iterable[str], widths: tuple[int, ...]) -> Iterator[str]:
    for label in labels:
        if (worst := worst_ratio(label, widths)) and worst.ratio > _LEVEL:
            yield f"{label} takes {worst.ratio:.2f} times as long as its baseline, on {worst.where}"


def _figures(label: str, widths: tuple[int, ...]) -> list[str]:
    worst = worst_ratio(label, widths)
    return [f"{worst.ratio:.2f}", worst.where] if worst else ["", ""]


def sweep(widths: tuple[int, ...] = SWEEP_COLUMNS) -> Section:
    """It is for the terminal only."""
    rows = [Row(label, partial(_figures, label, widths)) for label in checked()]
    return Section("sweep", ["Call", "Worst time over the baseline's", "On"], rows)
