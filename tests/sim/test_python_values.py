"""A tile is no Python value, a bad view matters only when used, and the way out of each error works."""

import re
import warnings

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, peek, simulate

pytestmark = [pytest.mark.embedded, pytest.mark.filterwarnings("error")]
X = np.array([[7, 2], [-3, 9]], np.float32)
Y = np.array([[2, 4], [2, 2]], np.float32)


def run(action, x=X, y=Y, **options):
    """What the action gives for two tiles, as values if it is a tile."""

    def kernel(x, y):
        result = action(nl.load(x), nl.load(y))
        return peek(result) if isinstance(result, nl.NkiTensor) else result

    return simulate(kernel, **options)(x, y)


def expression(text):
    return lambda x, y: eval(text, {"nisa": nisa, "nl": nl, "np": np, "x": x, "y": y})


@pytest.mark.parametrize(
    "text",
    [
        *("nl.multiply(x, x == 1)", "x != 0", "0.0 == x", "np.float32(1) == x", "x == np.ones(2)", "x in (None, 0)"),
        *("x < 1", "1 <= x", "x > y", "max(x, y)", "1 in x", "list(x)", "sum(x)", "int(x)", "float(x)", "round(x)"),
        *("range(x)", "[1, 2][x]", "np.exp(x)", "np.sum(x)", "np.asarray(x)", "np.array_equal(x, y)"),
        *("x == [1]", "x != ((0, 0), (0, 0))"),
    ],
)
def test_python_cannot_have_a_tiles_values(text):
    with pytest.raises(SimulationError, match="needs a tile's values"):
        run(expression(text))


def test_a_comparison_of_two_tiles_is_no_operand():
    with pytest.raises(SimulationError):
        run(lambda x, y: nl.multiply(x, x == y))


def test_what_needs_no_values_keeps_working():
    text = "x == None, x != None, None in (x, y), x == 'auto', np.shape(x), x in [x]"
    assert run(expression(text)) == (False, True, False, False, (2, 2), True)
    np.testing.assert_array_equal(run(expression("np.float32(1) + x + y")), 1 + X + Y)


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize(
    ("text", "wanted"), [("1 if x else 0", 1), ("not x", False), ("bool(x != y)", True), ("x in [y, x]", True)]
)
def test_a_truth_test_warns_and_keeps_its_meaning(text, wanted, hostile):
    with pytest.warns(SimulationWarning, match="is not None|x is y"):
        assert run(expression(text), 0 * X, hostile=hostile) == wanted


@pytest.mark.parametrize("key", ["x", "nisa.scalar_load(nl.zeros((1, 1), nl.int32))", "nisa.register_alloc(0)"])
@pytest.mark.parametrize(("text", "wanted"), [("{} in {{0, 1}}", False), ("{{(key := {}): 1, y: 2}}[key]", 1)])
def test_a_look_up_by_hash_warns_and_keeps_its_meaning(key, text, wanted):
    with pytest.warns(SimulationWarning, match="looks up the object, not its values"):
        assert run(expression(text.format(key)), 0 * X) == wanted


@pytest.mark.parametrize(("name", "value", "way_out"), [("shape", (2, 1, 2), "reshape"), ("dtype", nl.int8, "view")])
def test_an_assignment_that_would_leave_the_layout_behind_is_refused(name, value, way_out):
    with pytest.raises(SimulationError, match=rf"x = x\.{way_out}\({name}\)"):
        run(lambda x, y: setattr(x, name, value))
    assert run(lambda x, y: getattr(getattr(x, way_out)(value), name)) == value


def test_assigning_a_dtype_of_the_same_width_warns_and_reinterprets():
    def action(x, y):
        x.dtype = nl.int32
        return x

    with pytest.warns(SimulationWarning, match="reinterprets the bytes"):
        np.testing.assert_array_equal(run(action), X.view(np.int32))


def test_adding_in_place_warns_once_for_its_line():
    def action(x, y):
        total = x
        for _ in range(3):
            total += y
        return total

    with pytest.warns(SimulationWarning, match=r"total \+= y") as caught:
        np.testing.assert_array_equal(run(action), X + 3 * Y)
    assert len(caught) == 1


def advice(action, *arrays):
    """The first expression in the way out of an error."""
    with pytest.raises(SimulationError) as caught:
        run(action, *arrays)
    return re.search(r"way out: write (nl\..*?\))(?:$| for |, or )", str(caught.value))[1]


@pytest.mark.parametrize(
    "text", ["x - y", "x * y", "x / y", "x // y", "x % y", "x ** y", "x @ y", "-x", "abs(x)", "x < y", "x >= y"]
)
def test_the_advice_for_an_operator_computes_it(text):
    np.testing.assert_allclose(run(expression(advice(expression(text)))), expression(text)(X, Y), rtol=1e-6)


@pytest.mark.parametrize("text", ["x & y", "x | y", "x ^ y", "x << y", "x >> y", "~x"])
def test_so_does_the_advice_for_a_bitwise_one(text):
    arrays = np.abs(X).astype(np.int32), Y.astype(np.int32)
    np.testing.assert_array_equal(
        run(expression(advice(expression(text), *arrays)), *arrays), expression(text)(*arrays)
    )


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("nl.divide(x, y)", X / Y),
        ("nl.mod(x, y)", X % Y),
        ("nl.fmod(x, y)", np.fmod(X, Y)),
        ("x.T", X.T),
        ("x.sum(1)", X.sum(1, keepdims=True)),
    ],
)
def test_and_the_advice_for_a_function_that_nki_lacks(text, wanted):
    np.testing.assert_allclose(run(expression(advice(expression(text)))), wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("bad", "way_out", "good", "wanted"),
    [
        ("x / 2", "nl.multiply(x, 1 / y)", "nl.multiply(x, 1 / 2)", X / 2),
        ("nl.power(x, 2.0)", "nl.full(x.shape, y, x.dtype)", "nl.power(x, nl.full(x.shape, 2.0, x.dtype))", X**2),
        ("nl.add(x, y[0])", "nl.broadcast_to", "nl.add(x, nl.broadcast_to(y[0], x.shape))", X + Y[0]),
        ("x[0].broadcast(0, 2)", "nl.broadcast_to", "nl.broadcast_to(x[0], (2, 2))", X[[0, 0]]),
        ("x.permute((1, 0))", "nl.transpose", "nl.transpose(x)", X.T),
        ("x.reshape_dim(1, 2)", "parentheses", "x.reshape_dim(1, (2,))", X),
        ("x[:, None]", ".expand_dim", "x.expand_dim(1)", X[:, None]),
        ("x[:, : 2 / 2]", "//", "x[:, : 2 // 2]", X[:, :1]),
        ("x[:, ::-1]", "negative stride", "nl.copy(x.ap([[2, 2], [-1, 2]], 1))", X[:, ::-1]),
        ("x.reshape((2, -1, 1))", ".reshape_dim", "x.reshape_dim(1, (-1, 1))", X[..., None]),
    ],
)
def test_other_ways_out_work(bad, way_out, good, wanted):
    with pytest.raises(SimulationError, match="way out: .*" + re.escape(way_out)):
        run(expression(bad))
    np.testing.assert_allclose(run(expression(good)), wanted, rtol=1e-6)


BAD_VIEWS = [
    lambda x: x[:, 1:1],
    lambda x: x[:, 0:3],
    lambda x: x[2],
    lambda x: x[:, nl.ds(2, 0)],
    lambda x: x.slice(1, 2, 1),
    lambda x: x.select(1, 5),
    lambda x: x.ap([[2, 2], [1, 2]], 1),
    lambda x: x.ap([[2, 2], [1, 0]]),
    lambda x: x[:, 0:3].reshape((2, 3, 1))[:, 0].view(nl.int32),
]


@pytest.mark.parametrize("view", BAD_VIEWS)
def test_a_bad_view_that_is_never_used_is_a_warning_or_in_hostile_mode_an_error(view):
    with pytest.warns(SimulationWarning, match="No instruction uses") as caught:
        run(lambda x, y: len([view(x) for _ in range(2)]))
    assert [each.lineno for each in caught] == [view.__code__.co_firstlineno]
    with pytest.raises(SimulationError, match="a view stays inside"):
        run(lambda x, y: view(x) is None, hostile=True)


@pytest.mark.parametrize("use", [nl.copy, peek, lambda view: nisa.memset(view, 0.0), lambda view: view.strides])
@pytest.mark.parametrize("view", BAD_VIEWS)
def test_a_bad_view_that_is_used_is_an_error_at_the_line_that_made_it(view, use):
    with pytest.raises(SimulationError, match=rf"is used at .*\n  at .*:{view.__code__.co_firstlineno}\n"):
        run(lambda x, y: use(view(x)))


def test_an_empty_view_knows_its_shape_but_one_past_the_end_does_not_guess():
    with warnings.catch_warnings(action="ignore"):
        assert run(lambda x, y: x[:, 2:].shape) == (2, 0)
    with pytest.raises(SimulationError, match="0:3:1 does not fit"):
        run(lambda x, y: x[:, :3].shape)
