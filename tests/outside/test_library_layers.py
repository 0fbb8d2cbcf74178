"""The NKI Library's layers of a model, unchanged, simulated and profiled on two cores, against NumPy in float64."""

import numpy as np
import pytest

from nkilib_ext import nki, nl, profile, simulate
from tests.running import assert_same_bits, bfloat16

# Some of these kernels do what AWS's own pages forbid, which is a warning.
pytestmark = [pytest.mark.embedded, pytest.mark.filterwarnings("ignore::nkilib_ext.SimulationWarning")]


@pytest.fixture
def normal():
    """Random values that bfloat16 holds exactly, in float64 for the reference. ``run`` narrows them."""
    generator = np.random.default_rng(0)
    return lambda *shape, scale=1.0: (generator.normal(size=shape) * scale).astype(bfloat16).astype(float)


@pytest.fixture
def kinds(library):
    return library("utils.common_types")


def run(kernel, *args, dtype=bfloat16, cores=2, **kwargs):
    """The kernel's results as a list. Under the profiler they must be the same."""

    def narrowed(value):
        return value.astype(dtype) if isinstance(value, np.ndarray) and value.dtype == float else value

    def call(launcher):
        return launcher(nki.jit(kernel)[cores])(*map(narrowed, args), **{k: narrowed(v) for k, v in kwargs.items()})

    simulated, (profiled, report) = call(simulate), call(profile)
    assert report.to_dict()["modelled_ns"] > 0
    simulated, profiled = ([each] if isinstance(each, np.ndarray) else list(each) for each in (simulated, profiled))
    for one, other in zip(simulated, profiled, strict=True):
        assert_same_bits(one, other)
    return simulated


def assert_near(got, wanted, tolerance=2e-2):
    """The tolerance is relative to the largest value, as in the library's own tests."""
    np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def normalised(x, centred=False):
    x = x - x.mean(-1, keepdims=True) * centred
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)


def gated(x, gate, up, down):
    return (x @ gate / (1 + np.exp(-x @ gate)) * (x @ up)) @ down


@pytest.mark.parametrize(("tokens", "norm"), [(4, "RMS_NORM"), (256, "RMS_NORM"), (256, "LAYER_NORM")])
def test_mlp(library, kinds, normal, tokens, norm):
    x, gamma = normal(1, tokens, 1024), normal(1, 1024)
    weights = [normal(*shape, scale=0.03) for shape in ((1024, 256), (1024, 256), (256, 1024))]
    (got,) = run(library("mlp.mlp").mlp, x, *weights, gamma, normalization_type=kinds.NormType[norm])
    assert_near(got, gated(normalised(x, norm == "LAYER_NORM") * gamma, *weights))


@pytest.mark.parametrize("tokens", [4, 256])
def test_qkv_projection(library, kinds, normal, tokens):
    x, weights, gamma = normal(1, tokens, 512), normal(512, 384), normal(1, 512)
    heads = {"d_head": 128, "num_q_heads": 1, "num_kv_heads": 1}
    norm = {"fused_norm_type": kinds.NormType.RMS_NORM, "gamma_norm_weights": gamma}
    assert_near(run(library("qkv.qkv").qkv, x, weights, **heads, **norm)[0], normalised(x) * gamma @ weights)


def test_output_projections(library, normal):
    heads, weights, bias = normal(1, 2, 64, 96), normal(128, 1024), normal(1, 1024)
    wanted = heads.reshape(128, 96).T @ weights + bias
    for_prompts = library("output_projection.output_projection_cte.output_projection_cte").output_projection_cte
    assert_near(run(for_prompts, heads, weights, bias)[0][0], wanted)
    for_tokens = library("output_projection.output_projection_tkg").output_projection_tkg
    assert_near(run(for_tokens, heads.transpose(2, 0, 1, 3), weights, bias)[0], wanted)


def causal_weights(q, k):
    return softmax(np.where(np.tri(len(q), dtype=bool), q @ k.T, -np.inf))


def test_attention(library, normal):
    q, k, v = normal(256, 64, scale=0.2), normal(256, 64), normal(256, 64)
    (got,) = run(library("attention.attention_cte").attention_cte, q[None], k.T[None], v[None])
    assert_near(got[0], causal_weights(q, k) @ v)


def test_attention_backward(library, normal):
    q, k, v, upstream = normal(512, 64, scale=0.2), normal(512, 64), normal(512, 64), normal(512, 64)
    weights = causal_weights(q, k)
    log_sums = np.diag(q @ k.T) - np.log(np.diag(weights))
    by_score = weights * (upstream @ v.T - (upstream * (weights @ v)).sum(1, keepdims=True))
    inputs = [np.tile(each.T, (1, 2, 1, 1)) for each in (q, k, v, weights @ v, upstream)]
    inputs.append(np.tile(log_sums.reshape(4, 128).T, (1, 2, 1, 1)).astype(np.float32))
    options = {"use_causal_mask": True, "mixed_precision": True, "softmax_scale": 1.0}
    gradients = run(library("attention.attention_bwd").attention_bwd, *inputs, **options)
    for got, wanted in zip(gradients, (by_score @ k, by_score.T @ q, weights.T @ upstream), strict=True):
        assert_near(got[0, 1].T, wanted)


@pytest.mark.parametrize("name", ["rmsnorm_tkg", "layernorm_tkg"])
def test_normalisation(library, normal, name):
    def kernel(x, gamma):
        return getattr(library(f"subkernels.{name}"), name)(x, gamma, nl.ndarray((128, 3, 4), x.dtype, nl.shared_hbm))

    x, gamma = normal(1, 3, 512) + 1, normal(1, 512)
    (got,) = run(kernel, x, gamma, cores=1)
    assert_near(got.transpose(1, 0, 2).reshape(x.shape), normalised(x, name == "layernorm_tkg") * gamma)


@pytest.mark.parametrize("every_expert", [False, True])
def test_mixture_of_experts(library, kinds, normal, every_expert):
    x, gate_up, down = normal(2, 512), normal(3, 512, 2, 64, scale=0.05), normal(3, 64, 512)
    chosen, affinities = np.uint32([[2], [0]]), np.float32([[0, 0, 0.5], [0.75, 0, 0]])
    options = {"expert_affinities_scaling_mode": kinds.ExpertAffinityScaleMode.POST_SCALE}
    options["rank_id"] = np.zeros((1, 1), np.uint32) if every_expert else None
    (got,) = run(library("moe.moe_tkg.moe_tkg").moe_tkg, x, gate_up, down, affinities, chosen, every_expert, **options)
    by_expert = [gated(x, gate_up[e, :, 0], gate_up[e, :, 1], down[e]) for e in range(3)]
    assert_near(got, np.einsum("te,eth->th", affinities, by_expert))


def test_maximum_of_a_vocabulary(library):
    x = np.random.default_rng(0).permutation(4 * 4000).reshape(4, 1, 4000).astype(np.float32)
    values, places = run(library("max.cascaded_max").cascaded_max, x)
    np.testing.assert_array_equal(values[..., 0], x.max(-1))
    np.testing.assert_array_equal(places[..., 0], x.argmax(-1))


def test_finding_nonzero_indices(library, normal):
    x = (normal(256, 16) > 1).astype(np.float32)
    places, counts = run(library("subkernels.find_nonzero_indices").find_nonzero_indices, x)
    for column, found, count in zip(x.T, places, counts, strict=True):
        assert found.tolist() == np.flatnonzero(column).tolist() + [-1] * (256 - count)


def test_convolutions(library, normal):
    x, filters, taps = normal(2, 16, 50), normal(3, 16, 8), normal(16, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, axis=2)
    (got,) = run(library("conv.conv1d", "experimental").conv1d, x, filters, dtype=np.float32, cores=1)
    assert_near(got, np.einsum("bilk,kio->bol", windows, filters), 1e-5)
    depthwise = library("conv.depthwise_conv1d", "experimental").depthwise_conv1d_implicit_gemm
    (got,) = run(depthwise, x[:, :, None], taps[:, None, None], feature_group_count=16)
    assert_near(got[:, :, 0], np.einsum("bilk,ik->bil", windows, taps))


@pytest.mark.parametrize("rows", [1, 40])  # one row leaves a core with nothing to do
def test_cross_entropy(library, normal, rows):
    module, logits = library("loss.cross_entropy", "experimental"), normal(rows, 1500)
    targets, log_sums = np.arange(7, 7 + rows, dtype=np.int32), np.log(np.exp(logits).sum(1))
    loss, _ = run(module.cross_entropy_forward, logits, targets, 32, 1024, nl.float32, dtype=np.float32)
    assert_near(loss, log_sums - logits[range(rows), targets], 1e-5)
    arguments = logits, targets, log_sums, "mean", 32, 1024, nl.float32
    (gradient,) = run(module.cross_entropy_backward, *arguments, dtype=np.float32)
    assert_near(gradient, (softmax(logits) - np.eye(rows, 1500, 7)) / rows, 1e-5)


def test_a_loop_of_run_time_length(library, normal):
    a, b = normal(256, 512), normal(256, 512)
    kernel = library("dynamic_shapes.dynamic_elementwise_add", "experimental").dynamic_elementwise_add
    assert_near(run(kernel, a, b, np.int32([[2]]), cores=1)[0], a + b)
