"""The report's facts as lines and tables of plain text, which the terminal and the page both show."""

from typing import Any, NamedTuple

from .wording import microseconds, place, share, stall_in_words

Facts = dict[str, Any]
_MUCH_SLOWER = 1.15  # from this ratio on, the time in program order is worth a line


class Section(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # the others hold figures


def title(facts: Facts) -> str:
    cores = f", {facts['programs']} cores" * (facts["programs"] > 1)
    assumed = f", {facts['assumed']:,} at assumed prices" * (facts["assumed"] > 0)
    return f"{facts['kernel']} on {facts['target']}{cores}: {facts['instruction_count']:,} instructions{assumed}"


def headlines(facts: Facts) -> list[str]:
    modelled, cautious, launch = (microseconds(facts[key]) for key in ("modelled_ns", "cautious_ns", "launch_ns"))
    memory = (
        f"{name.upper()} {use['peak_bytes']:,} of {use['capacity_bytes']:,}"
        + " (does not fit)" * (use["peak_bytes"] > use["capacity_bytes"])
        for name, use in facts["memory"].items()
    )
    lines = [
        f"Modelled time: {modelled} (cautious model: {cautious}), and {launch} to launch",
        *_floor(facts),
        f"Peak bytes a lane: {', '.join(memory)}",
    ]
    if facts["in_order_ns"] > _MUCH_SLOWER * facts["modelled_ns"]:
        lines.insert(1, f"If the compiler reorders nothing: {microseconds(facts['in_order_ns'])}")
    slots, of_128 = facts["lane_slots"], facts["lane_slots_of_128"]
    if any(slots.values()):
        lines += [
            f"Lane slots: {slots['useful']:,} useful, {slots['masked']:,} masked off, {slots['unused']:,} unused",
            f"Useful: {_useful(slots)} of the quadrants occupied, {_useful(of_128)} of all 128 lanes",
        ]
    return lines


def _floor(facts: Facts) -> list[str]:
    floor, traffic = facts["floor"], facts["hbm_bytes"]
    if not floor["ns"]:
        return []
    limit = "HBM" if floor["hbm_ns"] >= floor["engine_ns"] else f"the {floor['engine']} engine"
    return [
        f"Floor: {microseconds(floor['ns'])}, set by {limit}. The kernel takes {floor['ratio']:,.2f} times that",
        f"HBM: {traffic['read']:,} bytes read and {traffic['written']:,} written, "
        f"in at least {microseconds(floor['hbm_ns'])}",
    ]


def _useful(slots: dict[str, int]) -> str:
    return share(slots["useful"], sum(slots.values()))


def busiest(facts: Facts, most: int) -> Section:
    """Every engine, and then at most ``most`` of the regions, of the primitives and of the lines."""
    regions = sorted(facts["regions"].items(), key=lambda item: -item[1]["busy_ns"])
    named = [
        *((f"{name} engine", totals) for name, totals in facts["engines"].items()),
        *((f"region {label}", totals) for label, totals in regions[:most]),
        *list(facts["primitives"].items())[:most],
        *((place(line["file"], line["line"]), line) for line in facts["lines"][:most]),
    ]
    rows = [
        [
            name,
            f"{totals['instructions']:,}",
            microseconds(totals["busy_ns"]),
            microseconds(totals["cautious_busy_ns"]),
            _useful(totals["lane_slots"]),
        ]
        for name, totals in named
    ]
    return Section(["Busiest", "Instr.", "Modelled", "Cautious", "Useful"], rows)


def critical_lines(facts: Facts, most: int) -> Section:
    rows = [
        [
            place(line["file"], line["line"]),
            microseconds(line["running_ns"]),
            microseconds(sum(stall["ns"] for stall in line["stalls"])),
            stall_in_words(line["stalls"][0]) if line["stalls"] else "",
        ]
        for line in facts["critical_path"][:most]
    ]
    return Section(["Critical path", "Running", "Stalled", "Mostly waiting for"], rows, text_columns=(0, 3))


def descriptor_bound(facts: Facts, most: int) -> Section:
    rows = [
        [
            place(line["file"], line["line"]),
            f"{line['descriptors']:,}",
            f"{line['bytes'] / line['descriptors']:,.0f}",
            microseconds(line["busy_ns"]),
            microseconds(line["bytes_ns"]),
        ]
        for line in facts["descriptor_bound"][:most]
    ]
    return Section(["Bound by descriptors", "Descriptors", "Bytes each", "Modelled", "Bytes alone"], rows)


def instructions(facts: Facts) -> Section:
    rows = [
        [
            row["name"],
            row["engine"],
            place(row["file"], row["line"]),
            row["primitive"] or "",
            f"{row['start_ns']:,.0f}",
            f"{row['duration_ns']:,.0f}",
            f"{row['lane_slots']['useful']:,}/{sum(row['lane_slots'].values()):,}" if row["lane_slots"] else "",
        ]
        for row in facts["instructions"]
    ]
    headings = ["Instruction", "Engine", "Line", "Primitive", "Start ns", "Takes ns", "Useful"]
    return Section(headings, rows, text_columns=(0, 1, 2, 3))
