"""Hypothesis strategies for tiles, places and groups."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from nkilib_ext.catalog.entries import ENTRIES
from tests.running import FREE_BANKS, LANE_COUNTS, TARGETS, Place, a_share_of, check, dst_form, legal_starts

lane_counts = st.sampled_from(LANE_COUNTS) | st.integers(1, 128)
widths = st.none() | st.sampled_from((1, 2, 3, 4, 8, 16, 24, 32, 48, 64, 96, 128)) | st.integers(1, 128)
targets = st.sampled_from(TARGETS)
seeds = st.integers(0, 2**16)
FLOAT_ROUTES = [(engine, op) for engine in ("default", "tensor") for op in ("add", "multiply", "maximum", "minimum")]
free_shapes = st.sampled_from([(1,), (2,), (7,), (33,), (66,), (130,), (259,), (520,), (3, 5), (2, 70), (2, 3, 24)])


def examples(count):
    """Run a property test on a third of this many examples; with `--thorough`, on all."""
    return settings(max_examples=len(a_share_of(range(count))))


def masks(lanes):
    some = seeds.map(lambda seed: tuple(np.flatnonzero(np.random.default_rng(seed).random(lanes) < 0.6).tolist()))
    return st.none() | some | st.lists(st.integers(0, 130), max_size=4, unique=True).map(tuple)


@st.composite
def places(draw, lanes):
    lane = draw(st.none() | st.sampled_from(legal_starts(lanes)))
    return Place(lane, draw(st.sampled_from((0, 1, 2))), draw(st.sampled_from((1, 1, 2))), draw(st.integers(0, 4)) == 0)


def check_anywhere(data, call, src):
    """Check the call with its operands in drawn places, on a drawn target, and in place where the dtypes allow."""
    dst = dst_form(call, src)
    banks = FREE_BANKS // (1 + len(ENTRIES[call.name].outputs))
    src_at, target = data.draw(places(len(src))).within(src.shape, banks), data.draw(targets)
    if (dst.dtype, dst.shape[1:]) == (src.dtype.name, src.shape[1:]) and data.draw(st.booleans()):
        layout = src_at.margin, src_at.step, src_at.psum
        dst_at = Place(data.draw(st.sampled_from(legal_starts(dst.lanes))), *layout)
        return check(call, src, Place(src_at.lane or 0, *layout), dst_at, in_place=True, target=target)
    return check(call, src, src_at, data.draw(places(dst.lanes)).within(dst.shape, banks), target=target)
