"""Any overlap of an output with an input is right or refused, at every width. Two outputs never overlap."""

import math
import random
from functools import partial

import numpy as np
import pytest

import nkilib_ext as nx
from nkilib_ext import nisa, nl, reference, simulate
from nkilib_ext.catalog.entries import ENTRIES, cases_on
from nkilib_ext.catalog.entry import Form
from tests.blank_calls import assert_refused

pytestmark = pytest.mark.embedded

# Each has dst, src and a tile of flags, with the call on the device and on arrays.
CALLS = {
    "all_reduce": (
        lambda d, s, f: nx.all_reduce(d, s, nl.add, mask=f),
        lambda s, f: reference.all_reduce(s, np.add, mask=f),
    ),
    "where": (lambda d, s, f: nx.where(d, f, s, 7.0), lambda s, f: reference.where(f, s, 7.0)),
    "shuffle_xor": (lambda d, s, f: nx.shuffle_xor(d, s, 1, f), lambda s, f: reference.shuffle_xor(s, 1, f)),
    "segmented_scan": (
        lambda d, s, f: nx.segmented_scan(d, s, f, nl.add),
        lambda s, f: reference.segmented_scan(s, f, np.add),
    ),
    "linear_scan": (lambda d, s, f: nx.linear_scan(d, f, s), lambda s, f: reference.linear_scan(f, s)),
}


def any_columns(rng, count, wide):
    start, step = rng.choice([0, 0, 1, 2, wide, 2 * wide]), rng.choice([1, 1, 2])
    return slice(start, start + (count - 1) * step + 1, step)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("wide", [3, 2048, 2049])
def test_views_of_one_tile_give_the_right_result_or_are_refused(name, wide):
    call, twin = CALLS[name]
    rng = random.Random(f"{name} {wide}")
    before = np.random.default_rng(0).integers(0, 2, (4, 4 * wide + 2)).astype(np.float32)
    verdicts = set()
    for trial in range(24):
        dst, src, flags = (any_columns(rng, count, wide) for count in (wide, wide, rng.choice([1, wide])))
        src, flags = (dst, slice(4 * wide, 4 * wide + 1)) if trial == 0 else (src, flags)
        written, *read = (set(range(4 * wide + 2)[each]) for each in (dst, src, flags))
        is_allowed = all(each == written or not each & written for each in read)
        verdicts.add(is_allowed)

        def kernel(x_hbm, dst=dst, src=src, flags=flags):
            x = nl.load(x_hbm)
            call(x[:, dst], x[:, src], x[:, flags])
            nl.store(x_hbm, x)

        got, wanted = before.copy(), before.copy()
        if is_allowed:
            wanted[:, dst] = twin(before[:, src], before[:, flags])
            simulate(kernel)(got)
        else:
            with pytest.raises(AssertionError, match=f"^{name}: dst may overlap .* only with the same columns"):
                simulate(kernel)(got)
        assert np.array_equal(got, wanted), (dst, src, flags)
    assert verdicts == {True, False}


def pairs_of_tiles(entry):
    """Each output with each other operand, in a case where both are tiles."""
    cases = list(cases_on(entry, entry.nearest_tile(Form((128, 4), entry.dtypes[0]))))
    for output in entry.outputs:
        for other in (*entry.outputs, *entry.inputs):
            case = next((case for case in cases if case.is_tile(other.name)), None)
            if other is not output and not other.is_opaque and case is not None:
                yield case, output, other


@pytest.mark.parametrize("entry", [each for each in ENTRIES.values() if each.inputs], ids=lambda entry: entry.name)
def test_every_primitive_checks_every_output_against_every_other_tile(entry):
    pairs = list(pairs_of_tiles(entry))
    assert pairs
    for case, output, other in pairs:
        parent = []

        def view(form, step, parent=parent):
            """Two such views start together. With different steps, they are not the same columns."""
            parent[:] = parent or [nl.ndarray((128, 1024), nl.int32)]
            count = math.prod(form.shape[1:])
            return parent[0][0 : form.lanes].view(form.dtype)[:, 0 : count * step : step].reshape_dim(1, form.shape[1:])

        step = 1 if other in entry.outputs else 2
        views = {output.name: partial(view, step=1), other.name: partial(view, step=step)}
        if step == 1 or max(case.form(each).shape[1] for each in (output, other)) > 1:
            assert_refused(case, "overlap", **views)


def test_views_at_a_run_time_address_must_be_one_view_or_in_two_tiles():
    def kernel(x_hbm, place_hbm, is_one_view):
        x, place = nl.load(x_hbm), nisa.scalar_load(nl.load(place_hbm))
        dst = x.select(1, place)
        nx.flip(dst, dst if is_one_view else x[:, 0, :])
        nl.store(x_hbm, x)

    x = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    wanted = np.stack([x[:, 0], x[::-1, 1]], axis=1)
    simulate(kernel)(x, np.int32([[1]]), True)
    assert np.array_equal(x, wanted)
    with pytest.raises(AssertionError, match="run-time address, pass one view"):
        simulate(kernel)(x, np.int32([[1]]), False)


def test_an_output_whose_rows_lie_on_each_other_is_refused():
    def askew(form):
        return nl.ndarray((128, 8), form.dtype).ap([[8, 128], [1, 2], [1, 2]])

    (case,) = cases_on(ENTRIES["flip"], Form((128, 2, 2), "float32"))[0:1]
    assert_refused(case, "must not repeat its elements", dst=askew)
