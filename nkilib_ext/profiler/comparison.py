"""What changed between two runs, from the JSON that ``nkilib-ext run --json`` wrote in any release."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")


class Work(NamedTuple):
    instructions: int
    busy_ns: float


class Line(NamedTuple):
    file: str
    line: int
    work: Work
    calls: frozenset[str]  # the primitives and instructions that it issues, by which it is known after it has moved


class Saved(NamedTuple):
    """The part of one kernel's report that is compared."""

    kernel: str
    target: str
    programs: int
    release: str
    totals: dict[str, float | None]  # None where the release had no such figure
    engines: dict[str, Work]
    lines: list[Line]  # in the order of their first instructions


def read_reports(path: str) -> list[Saved]:
    try:
        return [_saved(facts) for facts in _checked(json.loads(Path(path).read_bytes()), list)]
    except KeyError as error:
        problem = f"{error} is missing"
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        problem = f"it is no JSON ({error})"
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        problem = str(error)
    raise ValueError(f"{path} is not what `nkilib-ext run --json` writes: {problem}")


def _checked(value: object, kind: type[Item]) -> Item:
    if not isinstance(value, kind):
        raise TypeError(f"found a value of type {type(value).__name__} in place of {kind.__name__}")
    return value


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= float(value) < math.inf:
        raise ValueError(f"found {value!r:.40} in place of a time or a count")
    return value


def _work(totals: object) -> Work:
    known = _checked(totals, dict)
    return Work(int(_number(known["instructions"])), _number(known["busy_ns"]))


def _site(row: object) -> tuple[str, int]:
    known = _checked(row, dict)
    return _checked(known["file"], str), _checked(known["line"], int)


def _saved(report: object) -> Saved:
    facts = _checked(report, dict)
    if facts["version"] != 1:
        raise ValueError(f"its version is {facts['version']!r:.40}, and this release reads version 1")
    calls: dict[tuple[str, int], set[str]] = defaultdict(set)
    for row in _checked(facts["instructions"], list):
        calls[_site(row)].add(str(row["primitive"] or (row["name"], row["op"])))
    work = {_site(line): _work(line) for line in _checked(facts["lines"], list)}
    has_floor = "floor" in facts
    return Saved(
        kernel=_checked(facts["kernel"], str),
        target=_checked(facts["target"], str),
        programs=_checked(facts["programs"], int),
        release=_checked(facts.get("release", "0.2.0" if "launch_ns" in facts else "0.1.0"), str),
        totals={
            **{key: _number(facts[key]) for key in ("modelled_ns", "cautious_ns", "instruction_count")},
            "floor_ns": _number(facts["floor"]["ns"]) if has_floor else None,
            "hbm_bytes": sum(_number(facts["hbm_bytes"][key]) for key in ("read", "written")) if has_floor else None,
            **{f"{name}_bytes": _number(facts["memory"][name]["peak_bytes"]) for name in ("sbuf", "psum")},
        },
        engines={name: _work(totals) for name, totals in _checked(facts["engines"], dict).items()},
        lines=[Line(*site, work[site], frozenset(names)) for site, names in calls.items()],
    )


def _paired(
    old: Sequence[Item], new: Sequence[Item], key: Callable[[Item], Hashable]
) -> Iterator[tuple[Item | None, Item | None]]:
    """As a diff pairs lines. What was added or removed is paired with None."""
    for _, start, end, new_start, new_end in SequenceMatcher(None, [*map(key, old)], [*map(key, new)]).get_opcodes():
        yield from zip_longest(old[start:end], new[new_start:new_end])


def compare(old: Sequence[Saved], new: Sequence[Saved]) -> list[dict[str, Any]]:
    """For each pair of launches, the plain data that ``nkilib-ext compare --json`` prints."""
    return [_changes(*pair) for pair in _paired(old, new, lambda report: report.kernel)]


def _changes(old: Saved | None, new: Saved | None) -> dict[str, Any]:
    changes: dict[str, Any] = {"version": 1, "old": _headline(old), "new": _headline(new), "engines": [], "lines": []}
    if old is None or new is None:
        return changes
    engines = [
        {"engine": name, **_change(*(each.engines.get(name, Work(0, 0))._asdict() for each in (old, new)))}
        for name in old.engines | new.engines
    ]
    lines = [
        _change(_line(before), _line(after))
        for before, after in _paired(old.lines, new.lines, lambda line: line.calls)
        if before is None or after is None or not _is_same(before, after)
    ]
    return changes | {
        name: sorted(rows, key=lambda row: -abs(row["change_ns"]))
        for name, rows in (("engines", engines), ("lines", lines))
    }


def _is_same(old: Line, new: Line) -> bool:
    """Busy times are sums of differences, whose last bits change with the place in the timeline."""
    same_time = math.isclose(old.work.busy_ns, new.work.busy_ns, abs_tol=0.01)
    return same_time and (old.calls, old.work.instructions) == (new.calls, new.work.instructions)


def _headline(report: Saved | None) -> dict[str, Any] | None:
    if report is None:
        return None
    return {name: getattr(report, name) for name in ("kernel", "target", "programs", "release")} | report.totals


def _line(line: Line | None) -> dict[str, Any] | None:
    return None if line is None else {"file": line.file, "line": line.line, **line.work._asdict()}


def _change(old: dict[str, Any] | None, new: dict[str, Any] | None) -> dict[str, Any]:
    before, after = (each["busy_ns"] if each else 0 for each in (old, new))
    return {"old": old, "new": new, "change_ns": after - before}
