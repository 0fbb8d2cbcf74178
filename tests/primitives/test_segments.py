import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nkilib_ext
from nkilib_ext import copy_lanes, linear_scan, nisa, nki, nl, reference, segmented_all_reduce, segmented_scan
from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.device import loaded, stored
from tests import strategies as some
from tests.every_route import by_every_route
from tests.running import (
    DTYPES,
    FLOATS,
    INTEGERS,
    TARGETS,
    assert_same_bits,
    check,
    random_values,
    results_of,
    run,
)

ENGINES = ("default", "tensor")
NISA_ENGINES = (nisa.engine.unknown, nisa.engine.tensor)
INF, NAN = np.inf, np.nan
every_engine = pytest.mark.parametrize("engine", ENGINES)


def heads_on(*lanes, count=128):
    return np.isin(np.arange(count), lanes).astype(np.uint8)[:, None]


def column(*numbers):
    return np.array(numbers, np.float32)[:, None]


def unchecked(call, src, **options):
    return results_of(call, src, **options)[0][0]


@pytest.mark.parametrize(
    ("exclusive", "reverse", "wanted"),
    [
        (False, False, [101, 103, 3, 7, 12, 6]),
        (True, False, [100, 101, 0, 3, 7, 0]),
        (False, True, [3, 2, 12, 9, 5, 106]),
        (True, True, [2, 0, 9, 5, 0, 100]),
    ],
)
@every_engine
def test_initial_enters_only_the_segment_that_the_scan_begins_in(engine, exclusive, reverse, wanted):
    call = Call("segmented_scan", engine, exclusive=exclusive, reverse=reverse, initial=100)
    assert check(call.but(heads=heads_on(2, 5, count=6)), column(1, 2, 3, 4, 5, 6)).ravel().tolist() == wanted


@every_engine
def test_with_no_head_it_is_a_plain_scan_and_with_all_a_copy(engine):
    src = np.arange(256, dtype=np.float32).reshape(128, 2)
    none, every = heads_on(), heads_on(*range(128))
    assert (check(Call("segmented_scan", engine, heads=none, initial=5), src) == src.cumsum(axis=0) + 5).all()
    assert (check(Call("segmented_scan", engine, heads=every, initial=5), src) == src).all()
    assert (check(Call("segmented_all_reduce", engine, heads=none), src) == src.sum(axis=0)).all()
    assert (check(Call("segmented_all_reduce", engine, heads=every), src) == src).all()


@pytest.mark.parametrize("head", [0, 31, 32, 127])
@every_engine
def test_a_head_at_the_edge_of_a_quadrant(engine, head):
    ones, heads, rest = np.ones((128, 1), np.float32), heads_on(head), 128 - head
    scan = Call("segmented_scan", engine, heads=heads, initial=1000)
    assert check(scan, ones).ravel().tolist() == [*range(1001, 1001 + head), *range(1, rest + 1)]
    assert check(scan.but(reverse=True), ones).ravel().tolist() == [*range(head, 0, -1), *range(1000 + rest, 1000, -1)]
    totals = check(Call("segmented_all_reduce", engine, heads=heads), ones)
    assert totals.ravel().tolist() == [head] * head + [rest] * rest


SEGMENT_CALLS = (
    Call("segmented_scan"),
    Call("segmented_scan", exclusive=True, reverse=True),
    Call("segmented_all_reduce"),
)


@pytest.mark.parametrize(
    ("op", "engine"), [("add", "default"), ("maximum", "default"), ("multiply", "default"), ("multiply", "tensor")]
)
@pytest.mark.parametrize("call", SEGMENT_CALLS, ids=repr)
def test_an_infinity_or_nan_beside_a_boundary_stays_in_its_segment(call, op, engine):
    call = call.but(op=op, engine=engine, heads=heads_on(31, 33, 64, 100))
    clean = random_values((128, 3), np.float32)
    spoiled = clean.copy()
    spoiled[[31, 32, 64, 99]] = [INF, -INF, NAN]
    others = np.r_[0:31, 33:64, 100:128]
    assert_same_bits(unchecked(call, spoiled)[others], check(call, clean)[others])


@pytest.mark.embedded
@pytest.mark.parametrize(("op", "beside"), [(nl.add, -INF), (nl.multiply, 0)], ids=["add", "multiply"])
@pytest.mark.parametrize("options", [{}, {"exclusive": True, "reverse": True}, None], ids=str)
def test_trap_nan_lets_numbers_pass_that_would_make_a_nan_only_across_a_head(options, op, beside):
    def kernel(x_hbm, heads_hbm):
        x = loaded(x_hbm)
        (segmented_all_reduce if options is None else segmented_scan)(x, x, loaded(heads_hbm), op, **options or {})
        return stored(x)

    result = nkilib_ext.simulate(kernel, trap_nan=True)(column(1, 1, INF, beside, 1, 1), heads_on(3, count=6))
    assert not np.isnan(result).any()


@pytest.mark.embedded
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("call", SEGMENT_CALLS, ids=repr)
def test_the_simulator_stops_a_sum_on_the_tensor_engine_whose_infinity_spoils_another_segment(call, wide):
    src = np.ones((8, 2), np.float32)
    src[3, 1] = INF
    with pytest.raises(nkilib_ext.SimulationError, match=f"made by {call.name} on the Tensor Engine"):
        check(call.but(engine="tensor", heads=np.tile(heads_on(2, 5, count=8), 1 + wide)), src)


@pytest.mark.embedded
@pytest.mark.parametrize("exclusive", [False, True])
def test_it_stops_an_infinite_initial_only_if_that_meets_a_head(exclusive):
    call, src = Call("segmented_scan", "tensor", exclusive=exclusive, initial=INF), np.ones((4, 2), np.float32)
    assert (check(call.but(heads=np.zeros((4, 2), np.uint8)), src) == INF).all()
    with pytest.raises(nkilib_ext.SimulationError, match="made by segmented_scan on the Tensor Engine"):
        check(call.but(heads=np.tile(heads_on(0, count=4), 2)), src)


@pytest.mark.parametrize("wide", [False, True])
def test_on_the_tensor_engine_a_large_number_stays_in_its_segment(wide):
    call = Call("segmented_scan", "tensor", heads=np.tile(heads_on(40), (1, 3 if wide else 1)))
    src = np.ones((128, 3), np.float32)
    src[39] = 3e38
    assert unchecked(call, src)[40:, 2].tolist() == list(range(1, 89))


@pytest.mark.parametrize("op", ["add", "minimum"])
@pytest.mark.parametrize("call", [*SEGMENT_CALLS, Call("segmented_scan", reverse=True, initial=-3)], ids=repr)
def test_on_the_tensor_engine_each_column_may_have_its_own_heads(call, op):
    heads = np.hstack([heads_on(*lanes, count=6) for lanes in ((), (0, 2), (3, 5))])
    check(call.but(engine="tensor", op=op, heads=heads), random_values((6, 3), np.float32))


@pytest.mark.parametrize("target", TARGETS)
def test_maxima_on_the_tensor_engine_take_infinities(target):
    src = random_values((128, 3), np.float32)
    src[[31, 32, 70], [0, 1, 2]] = INF, -INF, INF
    for call in SEGMENT_CALLS:
        check(call.but(engine="tensor", op="maximum", heads=heads_on(32, 33, 70)), src, target=target)


@pytest.mark.parametrize("call", SEGMENT_CALLS, ids=repr)
@every_engine
def test_a_product_overflows_only_where_a_loop_would(engine, call):
    src = np.full((128, 1), 5, np.float32)
    src[[2, 127]] = 0
    result = check(call.but(engine=engine, op="multiply", heads=heads_on(2)), src)
    assert (result[2:127] == 0).all()


def test_a_float_sum_keeps_the_order_of_its_tree():
    """Lane 3 gets (2**24 + 0) + (1 + 1), where a loop would lose both ones."""
    sums = check(Call("segmented_scan", heads=heads_on(count=4)), column(2**24, 0, 1, 1))
    assert sums.ravel().tolist() == [2**24, 2**24, 2**24, 2**24 + 2]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sum_of_negative_zeros_is_negative_however_the_lanes_are_padded(reverse):
    src = np.full((40, 1), -0.0, np.float32)
    assert_same_bits(unchecked(Call("segmented_scan", heads=heads_on(count=40), reverse=reverse), src), src)


def test_a_segment_of_one_lane_keeps_the_sign_of_its_zero():
    src = np.full((40, 1), -0.0, np.float32)
    assert_same_bits(unchecked(Call("segmented_scan", heads=np.ones((40, 1), bool)), src), src)


def test_a_total_has_the_bits_of_its_segments_last_lane_whatever_the_width():
    heads, src = heads_on(5, 37, 90, count=100), random_values((100, 200), np.float32)
    scan = check(Call("segmented_scan", heads=heads), src)
    assert_same_bits(check(Call("segmented_scan", heads=heads), src[:, :2].copy(), target="trn1"), scan[:, :2].copy())
    wanted = np.repeat(scan[[4, 36, 89, 99]], [5, 32, 53, 10], axis=0)
    assert_same_bits(check(Call("segmented_all_reduce", heads=heads), src), wanted)


@pytest.mark.parametrize("target", TARGETS)
def test_integers_that_float32_cannot_tell_apart(target):
    src = (2**30 + np.random.default_rng(0).integers(0, 2, (70, 4))).astype(np.int32)
    for op in ("add", "minimum"):
        check(Call("segmented_scan", op=op, heads=heads_on(3, 32, count=70)), src, target=target)


@nki.jit
def totals_of_loaded_lanes(src_hbm, heads_hbm):
    src = nl.ndarray((128, src_hbm.shape[1]), dtype=src_hbm.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=src[0 : src_hbm.shape[0]], src=src_hbm)
    segmented_all_reduce(src, src, loaded(heads_hbm), nl.add)
    return stored(src[0 : src_hbm.shape[0]])


def test_a_segment_that_was_never_written_harms_no_other():
    totals = run(totals_of_loaded_lanes, np.ones((50, 2), np.float32), heads_on(20, 50))
    assert totals[:, 0].tolist() == [20] * 20 + [30] * 30


@nki.jit
def over_three_tiles(x_hbm, other_hbm, is_recurrence, reverse, engine):
    rows, columns = x_hbm.shape
    y = nl.ndarray(x_hbm.shape, dtype=x_hbm.dtype, buffer=nl.shared_hbm)
    carry = nl.zeros((1, columns), dtype=x_hbm.dtype)
    for first in (256, 128, 0) if reverse else (0, 128, 256):
        end = min(first + 128, rows)
        tile, other = loaded(x_hbm[first:end]), loaded(other_hbm[first:end])
        if is_recurrence:
            linear_scan(tile, other, tile, initial=carry, reverse=reverse, engine=engine)
        else:
            segmented_scan(tile, tile, other, nl.add, reverse=reverse, initial=carry, engine=engine)
        copy_lanes(carry, tile, dst_start=0, src_start=0 if reverse else end - first - 1, count=1)
        nisa.dma_copy(dst=y[first:end], src=tile)
    return y


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("engine", NISA_ENGINES)
def test_a_segment_is_carried_over_three_tiles(engine, reverse):
    x, heads = np.random.default_rng(0).integers(0, 9, (300, 3)).astype(np.float32), heads_on(100, 290, count=300)
    wanted = reference.segmented_scan(x, heads, np.add, reverse=reverse)
    assert (wanted[100 if reverse else 289] == x[100:290].sum(axis=0)).all()
    assert (run(over_three_tiles, x, heads, False, reverse, engine) == wanted).all()


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("engine", NISA_ENGINES)
def test_a_recurrence_carried_over_three_tiles_has_the_bits_of_a_loop(engine, reverse):
    a, b = random_values((300, 3), np.float32, seed=1), random_values((300, 3), np.float32)
    wanted, state = np.empty_like(b), np.zeros(3, np.float32)
    for row in reversed(range(300)) if reverse else range(300):
        wanted[row] = state = a[row] * state + b[row]
    assert_same_bits(run(over_three_tiles, b, a, True, reverse, engine), wanted)


@every_engine
def test_a_product_of_factors_may_overflow_where_no_result_does(engine):
    b = np.zeros((128, 2), np.float32)
    b[126] = 1
    a = np.full_like(b, 1e30)
    assert check(Call("linear_scan", engine, a=a), b)[:, 0].tolist() == [0] * 126 + [1, a[127, 0]]
    call = Call("linear_scan", engine, a=column(1, 2.0**100, 2.0**100, 2.0**-100, 2.0**-100))
    assert check(call, column(2.0**-100, 0, 0, 0, 0)).ravel().tolist() == [2.0**-100, 1, 2.0**100, 1, 2.0**-100]


@every_engine
def test_a_zero_factor_forgets_what_came_before(engine):
    call = Call("linear_scan", engine, a=column(1, 0, 2), initial=3e38)
    assert check(call, column(0, 1, 1)).ravel().tolist()[1:] == [1, 3]


@pytest.mark.parametrize("target", TARGETS)
@every_engine
def test_in_a_recurrence_an_infinity_or_nan_reaches_only_later_lanes_of_its_column(engine, target):
    b = np.ones((128, 3), np.float32)
    b[32, :2] = INF, NAN
    result = check(Call("linear_scan", engine, a=np.ones_like(b)), b, target=target)
    assert np.isfinite(result).sum(axis=0).tolist() == [32, 32, 128]


@pytest.mark.parametrize(
    "call",
    [
        Call("linear_scan", a=AsTile(wide=False), initial=AsTile(), reverse=True),
        Call("segmented_scan", initial=AsTile(), exclusive=True),
        Call("segmented_all_reduce", op="minimum"),
    ],
    ids=repr,
)
@every_engine
def test_a_tile_of_several_pieces_and_one_more_column(engine, call):
    check(call.but(engine=engine), random_values((5, 2049), np.float32))


@pytest.mark.parametrize("wide", [False, True])
@every_engine
def test_every_piece_of_a_reverse_recurrence_meets_its_factors_in_reverse(engine, wide):
    call = Call("linear_scan", engine, a=AsTile(wide=wide), reverse=True)
    check(call, random_values((5, 4096), np.float32))


@nki.jit
def recurrence(a_hbm, b_hbm, reverse, engine):
    b = loaded(b_hbm)
    linear_scan(b, loaded(a_hbm), b, reverse=reverse, engine=engine)
    return stored(b)


@pytest.mark.parametrize(
    ("of_a", "of_b", "reverse"),
    [
        ((128, 3, 1), (128, 3, 8), False),
        ((70, 1, 8), (70, 3, 8), True),
        ((1, 20), (20, 20), True),
        ((1, 1, 1), (40, 2, 3), False),
        ((3, 2, 1), (3, 2, 2050), False),
    ],
    ids=str,
)
@pytest.mark.parametrize("engine", NISA_ENGINES)
def test_an_axis_of_1_in_a_is_broadcast(engine, of_a, of_b, reverse):
    a, b = random_values(of_a, np.float32, seed=1), random_values(of_b, np.float32)
    wanted, state = np.empty_like(b), np.float32(0)
    for lane in reversed(range(len(b))) if reverse else range(len(b)):
        wanted[lane] = state = a[lane % len(a)] * state + b[lane]
    assert_same_bits(run(recurrence, a, b, reverse, engine), wanted)
    assert np.allclose(reference.linear_scan(a, b, reverse=reverse), wanted, atol=1e-5 * abs(wanted).max())


@pytest.mark.embedded
@pytest.mark.parametrize("of_a", [(4, 2, 2), (4, 3), (2, 3, 2), (4, 3, 2, 1)], ids=str)
def test_any_other_shape_of_a_is_refused(of_a):
    with pytest.raises(AssertionError, match="a must have b's shape"):
        run(recurrence, np.ones(of_a, np.float32), np.ones((4, 3, 2), np.float32), False, nisa.engine.unknown)


@pytest.mark.embedded
@pytest.mark.parametrize("name", ["segmented_scan", "segmented_all_reduce", "linear_scan"])
def test_dst_may_not_hold_the_one_column_of_heads_or_factors(name):
    def kernel():
        x = nl.ones((8, 4), nl.float32)
        if name == "linear_scan":
            linear_scan(x, x[:, 0:1], x)
        else:
            getattr(nkilib_ext, name)(x, x, x[:, 0:1], nl.add)

    with pytest.raises(AssertionError, match=r"dst may overlap (heads|a) only with the same columns"):
        run(kernel)


IN_ROWS = [Call("linear_scan", initial=AsTile()), Call("segmented_scan", op="multiply", reverse=True, initial=AsTile())]


@pytest.mark.embedded
@pytest.mark.parametrize("call", IN_ROWS, ids=repr)
def test_rows_of_either_height_give_the_same_bits(monkeypatch, call):
    src = random_values((35, 131), np.float32)
    assert_same_bits(*by_every_route(monkeypatch, lambda: check(call, src)))


@settings(max_examples=30)
@given(st.data(), some.lane_counts, some.free_shapes, some.seeds)
def test_segments_anywhere(data, lanes, free, seed):
    dtype = data.draw(st.sampled_from(FLOATS + INTEGERS))
    ops = ["add", "multiply", "maximum", "minimum"] + ["bitwise_and", "bitwise_or"] * (dtype in INTEGERS)
    shape = data.draw(st.sampled_from([(lanes, 1), (lanes, *free)]))
    is_head = np.random.default_rng(seed).random(shape) < data.draw(st.sampled_from([0.02, 0.2, 0.9]))
    call = Call(
        "segmented_all_reduce",
        data.draw(st.sampled_from(ENGINES)) if dtype in FLOATS else "default",
        op=data.draw(st.sampled_from(ops)),
        heads=(is_head * 2).astype(data.draw(st.sampled_from(DTYPES))),
    )
    if data.draw(st.integers(0, 2)):
        initial = data.draw(st.sampled_from([None, 3, AsTile()]))
        switches = {name: data.draw(st.booleans()) for name in ("exclusive", "reverse")}
        call = call.but(name="segmented_scan", initial=initial, **switches)
    some.check_anywhere(data, call, random_values((lanes, *free), dtype, seed))


@settings(max_examples=25)
@given(st.data(), some.lane_counts, some.free_shapes, some.seeds, st.sampled_from(ENGINES), st.booleans())
def test_recurrences_anywhere(data, lanes, free, seed, engine, reverse):
    dtypes = st.sampled_from([np.dtype(dtype).name for dtype in FLOATS])
    a = AsTile(wide=data.draw(st.booleans()), dtype=data.draw(dtypes))
    initial = data.draw(st.sampled_from([None, -0.5, AsTile(dtype=data.draw(dtypes))]))
    call = Call("linear_scan", engine, a=a, initial=initial, reverse=reverse)
    some.check_anywhere(data, call, random_values((lanes, *free), data.draw(st.sampled_from(FLOATS)), seed))
