"""Pictures of which lane feeds which, at each step of a trace."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from ..chips import LANES, QUADRANT
from ..sim.machine.trace.events import Event, Region
from ..sim.machine.trace.flows import Shuffled
from .tables import printable

PLACES = "0123456789abcdefghijklmnopqrstuv"  # a lane's place in its quadrant, as one character
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # by quadrant; safe for colour-blind readers
_LABEL, _PITCH, _ROW, _TOP = 230, 6, 46, 58  # pixels


def feeds(instruction: Event) -> list[tuple[int, int]] | None:
    """(source lane, destination lane) pairs; None where every lane read can reach every lane written."""
    if not instruction.inputs or not instruction.outputs:
        return []
    out, source = instruction.outputs[0], instruction.inputs[0]
    flow = instruction.flows[0]
    if isinstance(flow, Shuffled):
        pairs = zip(flow.lanes_read.tolist(), flow.lanes_written.tolist(), strict=True)
        return [(source.start_lane + read, out.start_lane + written) for read, written in pairs]
    if flow.crossing is not None:
        return None
    return [(source.start_lane + lane, out.start_lane + lane) for lane in range(out.lanes)]


def lane_range(region: Region) -> str:
    last = region.start_lane + region.lanes - 1
    return f"{region.start_lane}-{last}" if region.lanes > 1 else str(last)


def strip(instruction: Event) -> str:
    """For each place in a quadrant of dst, the place that feeds it, or a dot. Words where that says more."""
    pairs = feeds(instruction)
    if pairs is None:
        return str(instruction.flows[0].crossing)
    if not instruction.flows or not isinstance(instruction.flows[0], Shuffled):
        return "straight across" if pairs else "no input"
    places = ["."] * QUADRANT
    for source, lane in pairs:
        places[lane % QUADRANT] = PLACES[source % QUADRANT]
    return "".join(places)


class _Canvas(NamedTuple):
    root: ElementTree.Element

    def add(self, tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(self.root, tag, named).text = text and printable(text)


def _x(lane: float) -> float:
    return _LABEL + (lane + 0.5) * _PITCH


def svg(title: str, instructions: Sequence[Event]) -> str:
    """A row for each instruction, with wires from the lanes read down to the lanes written."""
    width, height = _LABEL + LANES * _PITCH + 12, _TOP + _ROW * len(instructions) + 8
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}", "width": str(width)}
    canvas = _Canvas(ElementTree.Element("svg", {**frame, "font-family": "sans-serif", "font-size": "13"}))
    canvas.add("rect", width=width, height=height, fill="white")
    canvas.add("text", title, x=10, y=22, font_size=15, font_weight="bold")
    for first, colour in zip(range(0, LANES, QUADRANT), _COLOURS, strict=True):
        left, size = _x(first - 0.5), QUADRANT * _PITCH
        canvas.add("rect", x=left, y=_TOP - 6, width=size, height=height - _TOP, fill=colour, opacity=0.07)
        canvas.add(
            "text", f"lanes {first}-{first + 31}", x=left + size / 2, y=_TOP - 12, fill=colour, text_anchor="middle"
        )
    for index, instruction in enumerate(instructions):
        _draw_step(canvas, index, instruction)
    return ElementTree.tostring(canvas.root, encoding="unicode") + "\n"


def _draw_step(canvas: _Canvas, index: int, instruction: Event) -> None:
    top, out = _TOP + index * _ROW, instruction.outputs[0]
    bottom = top + _ROW - 10
    canvas.add("text", f"{index + 1}. {instruction.name}", x=10, y=top + 15)
    operation = instruction.op or ""
    canvas.add("text", f"{operation} {out.elements} x {out.dtype}".strip(), x=28, y=top + 31, fill="#666", font_size=11)
    pairs = feeds(instruction)
    if pairs is None:
        source = instruction.inputs[0]
        read, written = ([_x(each.start_lane - 0.3), _x(each.start_lane + each.lanes - 0.7)] for each in (source, out))
        corners = f"{read[0]},{top} {read[1]},{top} {written[1]},{bottom} {written[0]},{bottom}"
        canvas.add("polygon", points=corners, fill=_COLOURS[source.start_lane // QUADRANT], opacity=0.4)
    elif not pairs:
        canvas.add(
            "path",
            d=f"M{_x(out.start_lane - 0.3)} {bottom}h{(out.lanes - 0.4) * _PITCH}",
            stroke="#666",
            stroke_width=3,
        )
    for quadrant, colour in enumerate(_COLOURS):
        wires = [f"M{_x(a):g} {top}L{_x(b):g} {bottom}" for a, b in pairs or [] if a // QUADRANT == quadrant]
        if wires:
            canvas.add("path", d="".join(wires), stroke=colour, fill="none")
