"""A line of progress on standard error, if that is a terminal and the command has taken over two seconds."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from ..profiler.wording import printable

DELAY_SECONDS = 2.0
_REDRAW_SECONDS = 0.1


class Progress:
    """The line is there only while our own code works, so that a script has the terminal to itself in between."""

    def __init__(self) -> None:
        self._terminal = sys.stderr if sys.stderr.isatty() else None
        self._due = time.monotonic() + DELAY_SECONDS
        self._lock = threading.RLock()
        self._width = 0  # of the line on the screen
        self._writes = 0  # by others
        self._is_mid_line = False

    @contextlib.contextmanager
    def showing(self, text: Callable[[], str]) -> Iterator[None]:
        if self._terminal is None:
            yield
            return
        done = threading.Event()
        painter = threading.Thread(target=self._paint, args=(text, done), daemon=True)
        painter.start()
        try:
            yield
        finally:
            done.set()
            painter.join()
            self._draw("")

    @contextlib.contextmanager
    def sharing_the_terminal(self) -> Iterator[None]:
        """Have whatever Python prints take the line's place."""
        with contextlib.ExitStack() as stack:
            if self._terminal is not None:
                shared: Any = [
                    _SharedStream(each, self) if each.isatty() else each for each in (sys.stdout, sys.stderr)
                ]
                stack.enter_context(contextlib.redirect_stdout(shared[0]))
                stack.enter_context(contextlib.redirect_stderr(shared[1]))
            yield

    def write_for(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self._draw("")
            self._writes += 1
            self._is_mid_line = not text.endswith("\n") if text else self._is_mid_line
            return stream.write(text)

    def _paint(self, text: Callable[[], str], done: threading.Event) -> None:
        """Only news is drawn, and not just after others wrote: the work may be waiting at a debugger's prompt."""
        before, writes, pause = "", self._writes, self._due - time.monotonic()
        while not done.wait(pause):
            with self._lock:
                line = text()
                if line != before and writes == self._writes and not self._is_mid_line:
                    self._draw(line)
                before, writes, pause = line, self._writes, _REDRAW_SECONDS

    def _draw(self, text: str) -> None:
        with self._lock, contextlib.suppress(OSError, ValueError):  # a script may close the stream
            if self._terminal is not None and (text or self._width):
                columns = os.get_terminal_size(self._terminal.fileno()).columns or 80
                line = printable(text).encode("ascii", "backslashreplace").decode()[: columns - 1]
                self._terminal.write(f"\r{line.ljust(self._width)}\r")
                self._terminal.flush()
                self._width = len(line)


class _SharedStream:
    def __init__(self, stream: TextIO, progress: Progress) -> None:
        self._stream, self._progress = stream, progress

    def write(self, text: str) -> int:
        return self._progress.write_for(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
