"""The arrays of torch and JAX, as arguments of a kernel or a reference; and torch's autograd and compiler."""

import ml_dtypes
import numpy as np
import pytest

from nkilib_ext import SimulationError, nki, nl, reference, simulate

pytestmark = pytest.mark.embedded
VALUES = np.arange(6, dtype=np.float32).reshape(3, 2)


@nki.jit
def double_into(out, x):
    nl.store(out, nl.multiply(nl.load(x), 2.0))


@nki.jit
def double(x):
    out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    double_into(out, x)
    return out


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.setenv("NKI_SIMULATOR", "1")
    return pytest.importorskip("torch")


@pytest.fixture
def a(torch):
    return torch.tensor(VALUES, requires_grad=True)


@pytest.fixture
def jnp():
    return pytest.importorskip("jax.numpy")


@pytest.mark.parametrize("kernel", [double, simulate(double)])
def test_backward_through_a_kernel_raises(a, kernel):
    total = (kernel(a) + a).sum()
    assert total.item() == 45
    with pytest.raises(RuntimeError, match=r"double has no gradient.*torch\.autograd\.Function"):
        total.backward()


def test_so_it_does_through_an_argument_that_the_kernel_wrote(torch, a):
    for out, x in ((torch.zeros(3, 2), a), (a + 1, a.detach())):
        double_into(out, x)
        assert out.tolist() == (2 * VALUES).tolist()
        with pytest.raises(RuntimeError, match="double_into has no gradient"):
            (out + a).sum().backward()


def test_a_kernel_may_update_a_parameter_or_be_left_out_of_the_gradient(a):
    double_into(a[:1], a[:1])
    (double(a.detach()) + a).sum().backward()
    assert (a[:2].tolist(), a.grad.unique().tolist()) == ([[0, 2], [2, 3]], [1])


def test_a_function_gives_a_kernel_its_gradient(torch, a):
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: double(x))

    (Double.apply(a) + a).sum().backward()
    assert a.grad.unique().tolist() == [3]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kernel", [double, simulate(double)])
def test_a_kernel_runs_under_torch_compile(torch, a, kernel):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: kernel(x + 1) * 3, backend="eager")
    assert compiled(a.detach()).tolist() == (6 * (VALUES + 1)).tolist()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_a_jax_array_goes_in_and_numpy_comes_out(jnp, dtype):
    result = simulate(double)(jnp.asarray(VALUES, dtype))
    assert (type(result), result.dtype.name, result.tolist()) == (np.ndarray, dtype, (2 * VALUES).tolist())


def test_a_jax_array_cannot_be_written(jnp):
    with pytest.raises(SimulationError, match=r"(?s)read-only.*np\.array\(out\)"):
        simulate(double_into)(jnp.zeros((3, 2)), VALUES)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_a_reference_takes_torch_tensors(torch, a, dtype):
    x, flags = a.to(getattr(torch, np.dtype(dtype).name)), torch.tensor([[True], [False], [True]])
    result = reference.reduce(x, np.add, mask=flags)
    assert (result.dtype, result.tolist()) == (dtype, [[4, 6]])
    assert reference.branch((x, x), flags, lambda pair: pair[0], lambda pair: -pair[1])[:, 1].tolist() == [1, -3, 5]


def test_a_reference_takes_jax_arrays(jnp):
    result = reference.shuffle_up(jnp.asarray(VALUES, "bfloat16"), 1)
    assert (result.dtype, result[:, 0].tolist()) == (ml_dtypes.bfloat16, [0, 0, 2])
