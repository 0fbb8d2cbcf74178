"""Run-time scalars, registers, loops and branches."""

import operator

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nki, nl, profile, simulate
from nkilib_ext.catalog.device import stored

pytestmark = pytest.mark.embedded
TABLE = np.arange(48, dtype=np.float32).reshape(8, 6)


def one(value, dtype=np.int32):
    return np.array([[value]], dtype)


def scalar(value=1, dtype=nl.int32, **options):
    return nisa.scalar_load(nl.full((1, 1), value, dtype), **options)


def computed(function, *values, dtype=np.int32):
    def kernel(*tensors):
        answer = function(*[nisa.scalar_load(nl.load(each)) for each in tensors])
        tile = nl.ndarray((1, 1), answer.dtype)
        nisa.scalar_store(tile, answer, engine=nisa.engine.sync)
        return stored(tile)

    return simulate(kernel)(*[one(value, dtype) for value in values]).item()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne"])
def test_the_operators_of_a_scalar(name):
    function = getattr(operator, name)
    for a, b in ((-7, 3), (3, 3), (3, -7)):
        assert computed(function, a, b) == function(a, b)
        assert computed(lambda x, b=b: function(x, b), a) == function(a, b)
        assert computed(lambda y, a=a: function(np.int64(a), y), b) == function(a, b)


@pytest.mark.parametrize(
    ("op", "expected"),
    [(nl.divide, [-4, -4, 4]), (nl.fmod, [-1, 1, -1]), (nl.maximum, [4, 17, -4]), (nl.minimum, [-17, -4, -17])],
)
def test_scalar_alu_divides_towards_zero(op, expected):
    pairs = [(-17, 4), (17, -4), (-17, -4)]
    assert [computed(lambda a, b: nisa.scalar_alu(a, b, op), *pair) for pair in pairs] == expected
    assert [nisa.scalar_alu(*pair, op) for pair in pairs] == expected


def test_scalars_wrap_at_their_width():
    assert computed(lambda a: a * a, 100_000) == 10**10 % 2**32
    assert computed(lambda a: a + 1, 2**31 - 1) == computed(operator.neg, -(2**31)) == -(2**31)
    assert computed(lambda a: a - 1, 0, dtype=np.uint32) == 2**32 - 1
    assert computed(lambda a: a > 1, 2**32 - 1, dtype=np.uint32) == 1


def test_a_wide_scalar_adds_multiplies_and_addresses_hbm_and_does_nothing_else():
    assert computed(lambda a: (a + 2**33) * 3, 2**40, dtype=np.int64) == (2**40 + 2**33) * 3
    assert computed(lambda a: a + 1, 2**63 - 1, dtype=np.int64) == -(2**63)

    def kernel(data, row, use):
        tile = nl.load(row)
        return use(data, tile, nisa.scalar_load(tile))

    def row_of(data, tile, wide):
        return stored(nl.load(data[wide - 2**40]))

    assert np.array_equal(profile(kernel)(TABLE, one(2**40 + 2, np.int64), row_of)[0], TABLE[2:3])
    for misuse, message in [
        (row_of, "outside 0 to 7"),
        (lambda data, tile, wide: wide < 1, "no 64-bit form"),
        (lambda data, tile, wide: nl.fori_loop(0, wide, nothing), "int32 scalar"),
        (lambda data, tile, wide: nl.load(data)[:, wide], "int32 tile"),
        (lambda data, tile, wide: nl.copy(tile), "only scalars"),
        (lambda data, tile, wide: nl.load(data, nl.int64), "conversion"),
        (lambda data, tile, wide: tile.view(nl.int32), "view of int64"),
        (lambda data, tile, wide: register_of(tile), "32 bits"),
    ]:
        with pytest.raises(SimulationError, match=message):
            simulate(kernel)(TABLE, one(2**62, np.int64), misuse)


def test_registers_move_load_and_store():
    def kernel(value):
        first, second, tile = nisa.register_alloc(), nisa.register_alloc(5), nl.ndarray((1, 2), nl.int32)
        nisa.register_load(first, value)
        nisa.register_store(tile[:, :1], second)
        nisa.register_move(second, first)
        nisa.register_move(first, 0)
        nisa.register_store(tile[:, 1:], second)
        return stored(tile)

    assert simulate(kernel)(one(-9)).tolist() == [[5, -9]]


def test_the_offset_of_an_affine_pattern_may_be_a_scalar():
    def kernel(length):
        end, places, kept = nisa.scalar_load(nl.load(length)), nl.ndarray((1, 5), nl.int32), nl.ones((1, 5), nl.int32)
        nisa.iota(places, [[1, 5]], offset=end * 10)
        nisa.affine_select(kept, [[-1, 5]], 0, kept, 0, cmp_op=nl.greater, offset=end)
        return stored(places), stored(kept)

    (places, kept), _ = profile(kernel)(one(3))
    assert (places.tolist(), kept.tolist()) == ([[30, 31, 32, 33, 34]], [[1, 1, 1, 0, 0]])


def add_row(total, data, row):
    nisa.tensor_tensor(total, total, nl.load(data[nl.ds(row, 1)]), nl.add)


def register_of(tensor):
    register = nisa.register_alloc()
    nisa.register_load(register, tensor)
    return register


def by_fori_loop(total, data, count):
    nl.fori_loop(0, nisa.scalar_load(count), lambda i: add_row(total, data, i))


def by_steps(total, data, count):
    def body(i):
        add_row(total, data, nisa.scalar_alu(i, 3, nl.divide) - 1)

    nl.fori_loop(3, nisa.scalar_load(count) * 3 + 1, body, step=3)


def by_dynamic_range(total, data, count):
    for i in nl.dynamic_range(register_of(count)):
        add_row(total, data, i)


def by_while_loop(total, data, count):
    def body(left):
        add_row(total, data, left - 1)
        return left - 1

    nl.while_loop(nisa.scalar_load(count), body)


def by_while_loop_on_a_register(total, data, count):
    def body(left):
        nisa.tensor_scalar(count, count, nl.subtract, 1)
        add_row(total, data, count)
        nisa.register_load(left, count)
        return left

    nl.while_loop(register_of(count), body)


def by_while_statement(total, data, count):
    left = register_of(count)
    while left:
        nisa.tensor_scalar(count, count, nl.subtract, 1)
        add_row(total, data, count)
        nisa.register_load(left, count)


def by_branches(total, data, count):
    end = nisa.scalar_load(count)
    nl.fori_loop(0, 8, lambda i: nl.if_else(i < end, lambda: add_row(total, data, i)), unroll=True)


LOOPS = [by_fori_loop, by_steps, by_dynamic_range, by_while_loop, by_while_loop_on_a_register, by_while_statement]


def sum_of_rows(data, count, loop):
    total = nl.zeros((1, 6), nl.float32)
    loop(total, data, nl.load(count))
    return stored(total)


@pytest.mark.parametrize("loop", [*LOOPS, by_branches])
def test_a_loop_runs_as_often_as_the_data_says_and_its_time_follows(loop):
    times = []
    for count in (0, 1, 4, 7):
        total, report = profile(sum_of_rows)(TABLE, one(count), loop)
        assert np.array_equal(total[0], TABLE[:count].sum(axis=0))
        times.append(report.to_dict()["modelled_ns"])
    assert times[0] < times[1] < times[2] < times[3]
    assert times[3] - times[2] == pytest.approx(times[2] - times[1], rel=0.1)


@pytest.mark.parametrize("loop", LOOPS)
def test_an_inner_loop_may_run_another_number_of_times_in_each_iteration(loop):
    def kernel(data):
        total, count = nl.zeros((1, 6), nl.float32), nl.ndarray((1, 1), nl.int32)

        def body(i):
            nisa.scalar_store(count, i)
            loop(total, data, count)

        nl.fori_loop(0, 4, body)
        return stored(total)

    assert np.array_equal(simulate(kernel)(TABLE)[0], sum(TABLE[:n].sum(axis=0) for n in range(4)))


@pytest.mark.parametrize(("flag", "expected"), [(0, 2), (1, 1), (-3, 1)])
@pytest.mark.parametrize("at_run_time", [False, True])
def test_if_else_takes_one_side(flag, expected, at_run_time):
    def kernel():
        tile = nl.ndarray((1, 1), nl.int32)
        nl.if_else(scalar(flag) if at_run_time else flag, lambda: nisa.memset(tile, 1), lambda: nisa.memset(tile, 2))
        return stored(tile)

    assert simulate(kernel)().item() == expected


def test_work_waits_for_the_scalar_and_the_branch_that_it_depends_on():
    def kernel(flag, data, how):
        value, tile = nisa.scalar_load(nl.load(flag)), nl.ndarray((1, 6), nl.float32)
        if how == "branch":
            nl.if_else(value, lambda: nisa.dma_copy(tile, data[1]))
        else:
            nisa.dma_copy(tile, data[value if how == "address" else 1])
        return stored(tile)

    ns = {how: profile(kernel)(one(1), TABLE, how)[1].to_dict()["modelled_ns"] for how in ("", "address", "branch")}
    assert ns[""] + 500 < min(ns["address"], ns["branch"])


@pytest.mark.parametrize("cores", [1, 2])
def test_a_body_may_allocate_constants_and_tensors_in_hbm(cores):
    def kernel():
        total = nl.zeros((4, 4), nl.float32)

        def body(_):
            for buffer in (nl.private_hbm, nl.shared_hbm):
                scratch = nl.ndarray((4, 4), nl.float32, buffer)
                nl.store(scratch, nl.shared_identity_matrix(4, nl.float32))
                nisa.tensor_tensor(total, total, nl.load(scratch), nl.add)

        nl.fori_loop(0, 3, body)
        return stored(total)

    assert np.array_equal(simulate(nki.jit(kernel)[cores])(), 6 * np.eye(4))


def spin_in_a_while_statement():
    register = nisa.register_alloc(1)
    while register:
        pass


@pytest.mark.parametrize("kernel", [lambda: nl.while_loop(1, lambda r: r), spin_in_a_while_statement])
def test_a_loop_that_never_ends_meets_a_limit(kernel, monkeypatch):
    monkeypatch.setenv("NKILIB_EXT_MAX_WHILE_ITERATIONS", "50")
    with pytest.raises(SimulationError, match=r"(?s)not ended after 50 iterations.*NKILIB_EXT_MAX_WHILE_ITERATIONS"):
        simulate(kernel)()
    simulate(lambda: nl.while_loop(50, lambda r: r - 1))()


def counting_in_python(use):
    tile, counter = nl.zeros((1, 4), nl.int32), iter(range(9))
    nl.fori_loop(0, 3, lambda _: use(tile, next(counter)))


def carrying_a_tile():
    tiles = {"total": nl.zeros((1, 4), nl.int32)}
    for _ in nl.dynamic_range(3):
        tiles["total"] = nl.add(tiles["total"], 1)


def leaking(make, use):
    class Box:
        pass

    nl.fori_loop(0, 1, lambda _: setattr(Box, "made", make()))
    use(Box.made)


def within_no_reorder():
    with nl.no_reorder():
        nl.fori_loop(0, 1, nothing)


def nothing(*_):
    pass


def tile(dtype=nl.int32, columns=1, buffer=nl.sbuf):
    return nl.zeros((1, columns), dtype, buffer)


def returning_a_stored_scalar():
    out = nl.ndarray((1, 1), nl.int32, nl.shared_hbm)
    nisa.scalar_store(out, scalar())
    return out


VECTOR = {"engine": nisa.engine.vector}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: 1 if scalar() else 0, "nl.if_else"),
        (lambda: 1 if scalar() == 1 else 0, "nl.if_else"),
        (lambda: 1 if nisa.register_alloc(1) else 0, "nl.if_else"),
        (lambda: min(scalar(), 3), "Python condition"),
        (lambda: range(scalar()), "Python number"),
        (lambda: int(nisa.register_alloc(1)), "Python number"),
        (lambda: [1, 2][scalar()], "Python number"),
        (lambda: nisa.register_alloc(1) + 1, "NkiScalar"),
        (lambda: nisa.register_alloc(1) != 1, "NkiScalar"),
        (lambda: tile(columns=4)[:, scalar() : 3], "nl.ds"),
        (lambda: tile(columns=4).ap([[4, 1], [1, scalar()]]), "run-time stride or count"),
        (lambda: tile(columns=4)[:, scalar(1, nl.uint32)], "int32 tile"),
        (lambda: nisa.memset(tile(), scalar()), "must be a number"),
        (lambda: scalar() // 2, "nl.divide"),
        (lambda: scalar() % 2, "nl.fmod"),
        (lambda: scalar() * 0.5, "pass an int"),
        (lambda: scalar() + 2**31, "does not fit int32"),
        (lambda: scalar() + scalar(1, nl.uint32), "int32 and uint32"),
        (lambda: nisa.scalar_alu(scalar(), 0, nl.divide), "divisor is 0"),
        (lambda: nisa.scalar_alu(scalar(), 2, nl.power), "op is nl.power"),
        (lambda: nisa.scalar_load(tile(nl.float32)), "src is float32"),
        (lambda: nisa.scalar_load(tile(columns=2)), "one element"),
        (lambda: nisa.scalar_load(tile(buffer=nl.psum)), "in PSUM"),
        (lambda: nisa.scalar_load(nl.ndarray((1, 1), nl.int32)), "uninitialised"),
        (lambda: nisa.scalar_store(tile(), 3), "memset"),
        (lambda: nisa.scalar_store(tile(nl.uint32), scalar()), "own dtype"),
        (returning_a_stored_scalar, "input or an output"),
        (lambda: nisa.scalar_store(tile(), scalar(**VECTOR) + 1), "only the vector engine"),
        (lambda: scalar(**VECTOR) + scalar(engine=nisa.engine.sync), "different engines"),
        (lambda: nl.if_else(scalar(**VECTOR), nothing), "every engine takes the branch"),
        (lambda: nisa.register_store(tile(), nisa.register_alloc()), "uninitialised"),
        (lambda: nisa.register_store(tile(nl.int8), nisa.register_alloc(300)), "does not fit int8"),
        (lambda: nisa.register_load(nisa.register_alloc(), tile(nl.float32)), "not modelled"),
        (lambda: nisa.register_load(scalar(), tile()), "register_alloc"),
        (lambda: nl.fori_loop(0, nisa.register_alloc(), nothing), "uninitialised"),
        (lambda: nl.fori_loop(0, tile(), nothing), "scalar_load"),
        (lambda: nl.fori_loop(0, scalar(1, nl.uint32), nothing), "int32 scalar"),
        (lambda: nl.fori_loop(0, 4, nothing, step=scalar()), "known at trace time"),
        (lambda: nl.fori_loop(4, 0, nothing, step=-1), "counts up"),
        (lambda: nl.fori_loop(0, scalar(), nothing, unroll=True), "known at trace time"),
        (lambda: nl.fori_loop(0, 2, lambda i: i), "the body returns"),
        (lambda: nl.fori_loop(0, scalar(2**31 - 1), nothing), "NKILIB_EXT_MAX_INSTRUCTIONS"),
        (lambda: nl.while_loop(True, nothing), "init is True"),
        (lambda: nl.while_loop(1, nothing), "returns is None"),
        (lambda: nl.if_else(scalar(), None), "without calling it"),
        (lambda: [nisa.register_move(i, 0) for i in nl.dynamic_range(2)], "cannot be written"),
        (within_no_reorder, "no_reorder"),
        (lambda: counting_in_python(nisa.memset), "this call with other arguments"),
        (lambda: counting_in_python(lambda t, n: nisa.memset(t[:, n], 0)), "this call with other arguments"),
        (lambda: counting_in_python(lambda t, n: None if n else nisa.memset(t, 0)), "only the first iteration"),
        (lambda: counting_in_python(lambda t, n: nisa.memset(t, 0) if n else None), "not made by the first"),
        (carrying_a_tile, "traced only once"),
        (lambda: leaking(tile, nl.copy), "does not outlive"),
        (lambda: leaking(scalar, operator.neg), "does not outlive"),
    ],
)
def test_each_rule_of_scalars_and_loops(misuse, message):
    with pytest.raises(SimulationError, match=message) as error:
        simulate(misuse)()
    assert f"at {__file__}" in str(error.value)


def test_a_scalar_is_not_loaded_straight_from_an_input():
    with pytest.raises(SimulationError, match="input or an output"):
        simulate(lambda x: nothing(nisa.scalar_load(x)))(one(1))


@pytest.mark.parametrize("run", [lambda body: nl.fori_loop(0, 2, body), lambda body: nl.if_else(scalar(), body)])
def test_python_state_that_a_body_changes_is_warned_about(run):
    def kernel():
        count = 0

        def body(*_):
            nonlocal count
            count += 1

        run(body)

    with pytest.warns(SimulationWarning, match="Python variable 'count'"):
        simulate(kernel)()


def test_rank_id_addresses_each_chip_s_own_row():
    def kernel(data):
        return stored(nl.load(data.ap([[6, 1], [1, 6]], scalar_offset=nki.collectives.rank_id())))

    found = nki.multi_rank_simulate(kernel, world_size=3, per_rank_inputs=[((TABLE,), {})] * 3)
    assert np.array_equal(np.concatenate(found), TABLE[:3])
