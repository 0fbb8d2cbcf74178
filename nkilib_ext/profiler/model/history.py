"""Who last wrote each byte of a tensor, and who has read it since."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass

from .graph import Graph

# Past these limits a history is summarised by joins. That can only add waits, and keeps each access quick.
_MOST_SPANS = 32
_MOST_WRITERS = 128
_MOST_WRITERS_READ_TOGETHER = 8
_MOST_READERS = 32

ALL_LANES = -1  # sets of lanes are bit masks


@dataclass(slots=True, eq=False)
class _Reader:
    """A link in a list, the newest first. Spans that were once a single span share the tail of their lists."""

    node: int
    lanes: int
    earlier: "_Reader | None"


@dataclass(slots=True)
class _Span:
    """A run of bytes that have the same history."""

    writers: dict[int, int]  # by lanes
    readers: _Reader | None


class History:
    """The spans of one tensor, or of one memory that tiles are placed in."""

    __slots__ = ("_graph", "_spans", "_starts")

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._starts = [0]
        self._spans = [_Span({}, None)]

    def read(self, node: int, runs: Iterable[tuple[int, int]], lanes: int) -> set[int]:
        """Note a read of those runs of bytes in those lanes, and return the nodes that wrote them."""
        found = set()
        for start, end in runs:
            before = after = None
            for span in self._between(start, end, node):
                if len(span.writers) > _MOST_WRITERS_READ_TOGETHER and all(each & lanes for each in span.writers):
                    span.writers = self._joined_writers([span.writers], node)
                for theirs, writer in span.writers.items():
                    if theirs & lanes:
                        found.add(writer)
                if after is None or span.readers is not before:
                    before, after = span.readers, _Reader(node, lanes, span.readers)
                span.readers = after
        return found

    def write(self, node: int, runs: Iterable[tuple[int, int]], lanes: int) -> set[int]:
        """Note a write, and return the nodes that read or wrote what it replaces."""
        found: set[int] = set()
        for start, end in runs:
            spans = self._between(start, end, node)
            for span in spans:
                if span.readers is not None:
                    span.readers = self._take_readers(span.readers, lanes, node, found)
                writers: dict[int, int] = {}
                for theirs, writer in span.writers.items():
                    if theirs & lanes:
                        found.add(writer)
                    if theirs & ~lanes:
                        writers[theirs & ~lanes] = writer
                if len(writers) > _MOST_WRITERS:
                    writers = self._joined_writers([writers], node)
                writers[lanes] = node
                span.writers = writers
            if len(spans) > 1 and all(span == spans[0] for span in spans):
                self._replace(start, end, spans[0])
        found.discard(node)
        return found

    def _take_readers(self, newest: _Reader, lanes: int, writer: int, found: set[int]) -> _Reader | None:
        """Add the readers of ``lanes`` to ``found``. Return the list, or None if no later write need look at it."""
        if newest.node == writer:  # an instruction does not wait for itself, and its write now stands for its read
            rest = newest.earlier and self._take_readers(newest.earlier, lanes, writer, found)
            return _Reader(writer, newest.lanes, rest) if newest.lanes & ~lanes else rest
        self._shorten(newest)
        reader: _Reader | None = newest
        other_lanes = 0
        while reader is not None:
            if reader.lanes & lanes:
                found.add(reader.node)
            other_lanes |= reader.lanes & ~lanes
            reader = reader.earlier
        return newest if other_lanes else None

    def _shorten(self, newest: _Reader) -> None:
        """Turn a long list into one join. The links are changed in place, for the other spans that share them."""
        links = []
        reader: _Reader | None = newest
        while reader is not None:
            links.append(reader)
            reader = reader.earlier
        if len(links) > _MOST_READERS:
            for link in reversed(links):
                if (earlier := link.earlier) is not None:
                    link.node = self._graph.join({link.node, earlier.node})
                    link.lanes |= earlier.lanes
                    link.earlier = None

    def _between(self, start: int, end: int, node: int) -> list[_Span]:
        """The spans that ``node`` touches. It is kept out of any new join, or it might come to wait for itself."""
        first = self._split(start)
        spans = self._spans[first : self._split(end)]
        if len(spans) <= _MOST_SPANS:
            return spans
        merged = _Span(self._joined_writers([span.writers for span in spans], node), None)
        readers: set[int] = set()
        seen: set[_Reader] = set()
        for span in spans:
            reader = span.readers
            while reader is not None and reader not in seen:
                seen.add(reader)
                readers.add(reader.node)
                reader = reader.earlier
        if others := readers - {node}:
            merged.readers = _Reader(self._graph.join(others), ALL_LANES, None)
        if node in readers:
            merged.readers = _Reader(node, ALL_LANES, merged.readers)
        self._replace(start, end, merged)
        return [merged]

    def _joined_writers(self, histories: list[dict[int, int]], leaving_out: int) -> dict[int, int]:
        lanes, nodes = 0, set()
        for writers in histories:
            for theirs, writer in writers.items():
                lanes |= theirs
                nodes.add(writer)
        nodes.discard(leaving_out)
        return {lanes: self._graph.join(nodes)} if nodes else {}

    def _split(self, byte: int) -> int:
        at = bisect.bisect_left(self._starts, byte)
        if at == len(self._starts) or self._starts[at] != byte:
            before = self._spans[at - 1]
            self._starts.insert(at, byte)
            self._spans.insert(at, _Span(before.writers, before.readers))
        return at

    def _replace(self, start: int, end: int, span: _Span) -> None:
        first, last = self._split(start), self._split(end)
        self._starts[first:last] = [start]
        self._spans[first:last] = [span]
