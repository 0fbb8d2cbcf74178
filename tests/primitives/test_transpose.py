import pytest

from nkilib_ext import nisa, nl, transpose
from tests.running import DTYPES, TARGETS, a_share_of, assert_same_bits, random_bits, run

ENGINES = [nisa.engine.unknown, nisa.engine.tensor]
SHAPES = [(1, 1), (128, 1), (33, 65), (128, 128), (5, 3, 100), (100, 9, 31), (64, 5, 64)]


def transposing(x, engine, step, in_place):
    """Both tiles are views with this step along their last axis."""
    src, dst = (
        nl.ndarray((*shape[:-1], shape[-1] * step), x.dtype, nl.sbuf)[..., ::step] for shape in (x.shape, x.shape[::-1])
    )
    nisa.dma_copy(src, x)
    transpose(src if in_place else dst, src, engine)
    result = nl.ndarray(dst.shape, x.dtype, nl.shared_hbm)
    nisa.dma_copy(result, src if in_place else dst)
    return result


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_arrives(dtype, engine):
    turn = DTYPES.index(dtype)
    for place, shape in a_share_of(enumerate(SHAPES), turn):
        x = random_bits(shape, dtype)
        got = run(transposing, x, engine, 1 + place % 2, False, target=TARGETS[(turn + place // 3) % 3])
        assert_same_bits(got, x.T.copy())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(32, 32), (100, 100), (65, 6, 65)])
def test_square_blocks_in_place(shape, target, engine):
    x = random_bits(shape, DTYPES[shape[0] % 3])
    assert_same_bits(run(transposing, x, engine, 1, True, target=target), x.T.copy())


@pytest.mark.embedded
@pytest.mark.parametrize(("shape", "dtype"), [((4, 8), nl.float32), ((8, 4), nl.int32), ((8, 1, 4), nl.float32)])
def test_misuse(shape, dtype):
    def kernel():
        transpose(nl.ndarray(shape, dtype, nl.sbuf), nl.ndarray((4, 8), nl.float32, nl.sbuf))

    with pytest.raises(AssertionError, match=r"^transpose: "):
        run(kernel)
