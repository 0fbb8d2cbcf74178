"""What becomes of a call in the style of NKI's first releases, which Python rejects with a bare TypeError."""

import re
import sys
import traceback

from ..errors import Rule, SimulationError, Site, describe, users_frames

_MISFIT = re.compile(r"(\w+)\(\) (?:got an unexpected keyword argument '(\w+)'|is missing the argument '(\w+)')")
_KEYWORDS = {
    "mask": "clip the slice instead, as in x[i : min(i + 128, n)]",
    "dtype": "allocate dst with that dtype, and pass it first: the instruction converts as it writes",
}
_PASS_DST = "an instruction returns no tile: allocate its result with nl.ndarray, and pass that as dst, with all inputs"


def refuse_if_removed(error: TypeError) -> None:
    """If the error is about such a call of one of NKI's functions, raise one that gives the way out."""
    match, frames = _MISFIT.match(str(error)), users_frames(error.__traceback__)
    if match is None or frames is None:
        return
    function, keyword, missing = match.groups()
    if missing:
        problem, way_out = f"{function}: the call has no {missing}", _PASS_DST
    elif (keyword in _KEYWORDS and _has("nki.isa", function)) or (keyword == "mask" and _has("nki.language", function)):
        problem, way_out = f"{function}: {keyword}= was removed from NKI", _KEYWORDS[keyword]
    else:
        return
    frame, line = list(traceback.walk_tb(frames))[-1]
    message = describe(Rule.NAME, problem, way_out, Site(frame.f_code.co_filename, line))
    raise SimulationError(message).with_traceback(frames) from None


def _has(module: str, function: str) -> bool:
    return function in getattr(sys.modules.get(module), "__all__", ())
