"""Views and the functions of nki.language, against NumPy."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, peek, simulate
from nkilib_ext.catalog.device import stored
from tests.running import assert_same_bits, bfloat16

pytestmark = pytest.mark.embedded
X = np.arange(4 * 6 * 8, dtype=np.int32).reshape(4, 6, 8)
VIEWS = [
    (lambda t: t[1:3, 2:, ::3], X[1:3, 2:, ::3]),
    (lambda t: t[..., -1], X[..., -1]),
    (lambda t: t[2], X[2:3]),
    (lambda t: t[:, nl.ds(1, 2)][:, 1, 4:][:, 1:3], X[:, 2, 5:7]),
    (lambda t: t.slice(2, 1, 8, 2).select(1, 5), X[:, 5, 1::2]),
    (lambda t: t.permute((0, 2, 1)), X.transpose(0, 2, 1)),
    (lambda t: t[:, 2:3].broadcast(1, 5), X[:, [2] * 5]),
    (lambda t: t[:, 2:3].squeeze_dim(1).expand_dim(2), X[:, 2, :, None]),
    (lambda t: t.reshape((4, 3, 16)), X.reshape(4, 3, 16)),
    (lambda t: t[:, :, 2:].reshape_dim(2, (2, -1)), X[:, :, 2:].reshape(4, 6, 2, 3)),
    (lambda t: t[:, 1:3].flatten_dims(1, 2), X[:, 1:3].reshape(4, 16)),
    (lambda t: t.rearrange(("p", ("a", "b"), "c"), ("p", "a", ("b", "c")), {"a": 2}), X.reshape(4, 2, 24)),
    (lambda t: t[:, :, 2:4].view(nl.uint8), X[:, :, 2:4].copy().view(np.uint8)),
    (lambda t: t.view(nl.uint16)[:, 0, 2:6].view(nl.int32), X[:, 0, 1:3]),
    (lambda t: t.ap([[48, 2], [0, 2], [9, 3]], offset=49), np.stack([X[1:3].reshape(2, 48)[:, 1:20:9]] * 2, axis=1)),
    (lambda t: t[1:, 1:].ap([[96, 3], [2, 4]], dtype=nl.int16), X[1:, 1, :4].astype(np.int16)),
]


@pytest.mark.parametrize(("view", "wanted"), VIEWS)
def test_a_view_shows_what_numpy_would(view, wanted):
    assert_same_bits(simulate(lambda x: stored(view(nl.load(x))))(X), wanted.copy())


def test_a_view_writes_through_and_describes_itself():
    def kernel(x):
        tile = nl.load(x)
        view = tile.permute((0, 2, 1))[:, 3:5]
        view[...] = 0
        tile[:, 0, :] = tile[:, 5, :]
        return stored(tile), (view.shape, view.strides, view.offset, view.get_pattern()[1], view.is_contiguous())

    got, facts = simulate(kernel)(X)
    wanted = X * ~np.isin(np.arange(8), (3, 4))
    assert_same_bits(got, wanted[:, [5, 1, 2, 3, 4, 5]])
    assert facts == ((4, 2, 6), (48, 1, 8), 3, [1, 2], False)


A = np.array([[-2.5, -0.25, 0, 0.75], [1.5, 3, 2.5, -1]], np.float32)
B = A[::-1] + np.float32(4)
FUNCTIONS = [
    (lambda a, b: nl.subtract(1.0, a), 1 - A),
    (lambda a, b: nl.subtract(b[:, :1], a), B[:, :1] - A),
    (lambda a, b: nl.rsqrt(b), B**-0.5),
    (lambda a, b: nl.sin(nl.add(a, 9.0)), np.sin(A + 9)),
    (lambda a, b: nl.load(nl.full((2, 4), 3, nl.int8, nl.hbm)), np.full((2, 4), 3)),
    (lambda a, b: nl.where(nl.greater(a, 0.0), a, b), np.where(A > 0, A, B)),
    (lambda a, b: nl.logical_not(a), A == 0),
    (lambda a, b: nl.invert(nl.copy(b, nl.int16)), ~np.rint(B).astype(np.int16)),
    *(
        (lambda a, b, name=name: getattr(nl, name)(a), getattr(np, name)(A))
        for name in ("floor", "ceil", "trunc", "cos", "tan", "negative", "exp")
    ),
    *(
        (lambda a, b, name=name: getattr(nl, name)(b, 1), getattr(np, name)(B, 1, keepdims=True))
        for name in ("sum", "prod", "max", "min", "mean")
    ),
    (lambda a, b: nl.floor(nl.multiply(a, 2.0**40)), A * 2.0**40),
    (lambda a, b: nl.full((2, 4), 3, nl.bfloat16), np.full((2, 4), 3)),
    (lambda a, b: nl.add(nl.ones(a.shape, a.dtype), nl.zeros_like(a)), np.ones((2, 4))),
    (lambda a, b: nl.shared_identity_matrix(3, nl.float32), np.eye(3)),
    (lambda a, b: nl.load(nl.shared_constant(B.T)), B.T),
]


@pytest.mark.parametrize(("function", "wanted"), FUNCTIONS)
def test_a_function_gives_what_numpy_would(function, wanted):
    got = simulate(lambda a, b: stored(function(nl.load(a), nl.load(b))))(A, B)
    np.testing.assert_allclose(got.astype(np.float64), wanted, rtol=1e-5, atol=1e-6)


C = np.random.default_rng(0).normal(size=(70, 3, 40)).astype(np.float32)
PLACES = np.random.default_rng(1).integers(120, size=(70, 9), dtype=np.uint32)


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


COMPOSITES = [
    (lambda c: nl.softmax(c), softmax(C, -1)),
    (lambda c: nl.softmax(nl.add(c, 200.0), (1, 2)), softmax(C + 200, (1, 2))),
    (lambda c: nl.softmax(c[:, 1, :1], 1), np.ones((70, 1))),
    (lambda c: nl.var(nl.add(c, 1000.0), 2), np.var(C + 1000, 2, np.float64, keepdims=True)),
    (lambda c: nl.var(c, [1, 2]), np.var(C, (1, 2), keepdims=True)),
    (lambda c: nl.all(nl.greater(c, -2.0), 2), (C > -2).all(2)),
    (lambda c: nl.all(c[:, 0, :1], 1), np.ones((70, 1))),
    (
        lambda c: nl.rms_norm(c, c[:1, :1], 2, 50, epsilon=0.5),
        C / np.sqrt((C**2).sum(2, keepdims=True) / 50 + 0.5) * C[:1, :1],
    ),
    (lambda c: nl.broadcast_to(c[:1, :, :1], (100, 3, 5)), np.broadcast_to(C[:1, :, :1], (100, 3, 5))),
    (lambda c: nl.broadcast_to(c[64:65], (5, 3, 40), nl.int32), np.rint(C[[64] * 5])),
    (lambda c: nl.mean(c, 0), C.mean(0, keepdims=True)),
    (
        lambda c: nl.gather_flattened(c, nl.load(nl.shared_constant(PLACES)), dtype=nl.float16),
        np.take_along_axis(C.reshape(70, 120), PLACES, 1).astype(np.float16),
    ),
    (lambda c: nl.expand_dims(c, -1), C[..., None]),
    (lambda c: nl.transpose(c[:, 1]), C[:, 1].T),
    (lambda c: nl.transpose(nl.copy(c[:, 1], nl.bfloat16)), C[:, 1].astype(bfloat16).T),
    (lambda c: nl.transpose(nl.copy(c[:, 1], nl.int8)), np.rint(C[:, 1]).T),
    (lambda c: nl.transpose(nl.transpose(c[:, 1]), nl.int32), np.rint(C[:, 1])),
    (lambda c: nl.matmul(c[:, 0, :5], c[:, 1], transpose_x=True), C[:, 0, :5].T @ C[:, 1]),
    (lambda c: nl.load_transpose2d(nl.shared_constant(C.reshape(210, 40))), C.reshape(210, 40).T),
]


@pytest.mark.parametrize(("target", "hostile"), [("trn1", True), ("trn2", False), ("trn3", True)])
@pytest.mark.parametrize(("function", "wanted"), COMPOSITES)
def test_a_composite_gives_what_numpy_would_on_every_target(function, wanted, target, hostile):
    got = simulate(lambda c: peek(function(nl.load(c))), target, hostile)(C)
    assert (got.shape, got.count()) == (wanted.shape, wanted.size)
    np.testing.assert_allclose(got.data.astype(np.float64), wanted.astype(np.float64), rtol=1e-4, atol=1e-5)


def test_a_plain_matmul_is_refused_and_the_advice_works():
    with pytest.raises(SimulationError, match="transpose_x=True"):
        simulate(lambda a, b: peek(nl.matmul(nl.load(a), nl.load(b))))(A, B.T)
    got = simulate(lambda a, b: peek(nl.matmul(nl.copy(nl.transpose(nl.load(a))), nl.load(b), True)))(A, B.T)
    np.testing.assert_allclose(got, A @ B.T)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda c: nl.softmax(nl.load(c), 0), "cannot be reduced"),
        (lambda c: nl.softmax(c), "pass nl.load"),
        (lambda c: nl.add(1.0, c), r"pass nl.load\(y\)"),
        (lambda c: nl.broadcast_to(nl.load(c), (70, 6, 40)), "cannot be broadcast"),
        (lambda c: nl.broadcast_to(nl.load(c), (70, 40)), "differ in rank"),
        (lambda c: nl.transpose(nl.load(c)), "two axes"),
        (lambda c: nl.transpose(nl.zeros((4, 129), nl.float32)), "more than 128 columns"),
        (lambda c: nl.matmul(nl.load(c[0]), nl.load(c[1])), "give y 40 lanes"),
        (lambda c: nl.gather_flattened(nl.load(c), nl.full((70, 1), 120, nl.uint32)), "120"),
        (lambda c: nl.gather_flattened(nl.load(c), nl.load(c), axis=1), "axis=1 is not modelled"),
        (lambda c: nl.load_transpose2d(c), "two axes"),
        (lambda c: nl.rms_norm(nl.load(c), nl.load(c), 2, 0), "n is 0"),
    ],
)
def test_a_misused_composite_is_refused(misuse, message):
    with pytest.raises(SimulationError, match=message):
        simulate(misuse)(C)


def test_results_take_the_wider_dtype_unless_told():
    def kernel(a, b):
        a, b = nl.load(a), nl.load(b)
        return nl.add(a, b).dtype, nl.add(a, 1.0).dtype, nl.add(a, b, nl.float16).dtype

    assert simulate(kernel)(A.astype(bfloat16), B) == (nl.float32, nl.bfloat16, nl.float16)


def test_trace_time_helpers():
    class Options(nl.NKIObject):
        size: int
        wide: bool = False

        def __post_init__(self):
            self.doubled = 2 * self.size

    assert vars(Options(3)) == vars(Options(size=3)) == {"size": 3, "wide": False, "doubled": 6}
    assert [list(each(1, 7, 2)) for each in (nl.affine_range, nl.sequential_range, nl.static_range)] == [[1, 3, 5]] * 3
    assert (nl.tile_size.pmax, nl.tile_size.gemm_moving_fmax, nl.tile_size.sbuf_fmax_bytes) == (128, 512, 212_984)
    assert simulate(lambda: (nl.program_ndim(), nl.num_programs(), nl.program_id()))() == (0, 1, 0)
    assert (nisa.vector_engine, nisa.dge_mode.hwdge.value) == (nisa.engine.vector, 2)
