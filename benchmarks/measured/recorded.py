"""The modelled times of the last run of this benchmark, so that using its result needs no simulation."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

_FILE = Path(__file__).with_suffix(".json")


class Result(NamedTuple):
    measured_us: float
    modelled_us: float
    held_out: bool
    has_shuffles: bool

    @property
    def ratio(self) -> float:
        return self.modelled_us / self.measured_us

    @property
    def factor(self) -> float:
        """How many times too fast or too slow the model is."""
        return max(self.ratio, 1 / self.ratio)


def median_error(results: Iterable[Result]) -> float:
    return median(abs(each.ratio - 1) for each in results)


def record(results: Mapping[str, Result]) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(result._asdict())}" for name, result in results.items())
    _FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


RECORDED = {name: Result(**fields) for name, fields in json.loads(_FILE.read_text(encoding="utf-8")).items()}
HELD_OUT = [each for each in RECORDED.values() if each.held_out]  # these had no part in making the model
HELD_OUT_ERROR = median_error(HELD_OUT)  # a smaller lead over another kernel is a draw
