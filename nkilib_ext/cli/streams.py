"""Keeps the command's report whole, whatever a script, a compiler or a terminal does with standard output."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator

_STDOUT, _STDERR = 1, 2


def send_output_to_stderr() -> None:
    """By file descriptor, so that it also holds for child processes and for code that is not Python."""
    sys.stdout.flush()
    os.dup2(_STDERR, _STDOUT)


@contextlib.contextmanager
def foreign_output(to_stderr: bool) -> Iterator[None]:
    """Run code that is not ours. Afterwards standard output is as it was, even if that code replaced or closed it."""
    ours, saved = sys.stdout, os.dup(_STDOUT)
    if to_stderr:
        send_output_to_stderr()
        sys.stdout = sys.stderr
    try:
        yield
    finally:
        for stream in (sys.stdout, ours):
            with contextlib.suppress(ValueError, AttributeError):  # it is closed, or is no stream
                stream.flush()
        os.dup2(saved, _STDOUT)
        os.close(saved)
        sys.stdout = os.fdopen(_STDOUT, "w", encoding=ours.encoding, closefd=False) if ours.closed else ours


def escape_what_cannot_be_encoded() -> None:
    """A file's name must not cost the report, on a terminal that lacks its letters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
