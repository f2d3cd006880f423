"""What every test must get right, whatever its statistic."""

from functools import partial

import chex
import jax
import numpy as np
import pandas as pd
import pytest

import swjax
from tests.references import assert_level, compilations, normal

X, Y = normal(20, 4), normal(20, 4, seed=1) + 0.3


def smooth_w1_test(key, x, y, sigma=1.0, **options):
    return swjax.smooth_w1_test(key, x, y, sigma, **options)


def permutation_test(key, x, y, **options):
    return swjax.permutation_test(key, x, y, largest_mean_gap, **options)


def largest_mean_gap(rows, in_x):
    return abs(rows.T.mean(axis=1, where=in_x) - rows.T.mean(axis=1, where=~in_x)).max()


WHOLE_SAMPLE_TESTS = [swjax.sw_test, swjax.mmd_test, swjax.adaptive_test, smooth_w1_test]
FIVE_TESTS = [*WHOLE_SAMPLE_TESTS, swjax.projected_wasserstein_test]


@pytest.fixture(params=[*FIVE_TESTS, permutation_test], ids=lambda test: test.__name__)
def test(request):
    few = {"num_projections": 16} if request.param is swjax.sw_test else {}
    return partial(request.param, num_permutations=99, **few)


def test_the_pvalue_is_never_zero(key, test):
    result = test(key, X, Y + 100)
    assert result.pvalue == pytest.approx(0.01)
    assert result.reject
    assert result.statistic > result.critical_value
    assert result.null_distribution.shape == (99,)
    assert "pvalue=0.01, reject=True" in repr(result)


def test_the_same_constant(key, test):
    result = test(key, np.full((20, 4), 0.1), np.full((20, 4), 0.1))
    assert (result.statistic, result.pvalue, result.reject) == (0, 1, False)


@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e20, 0), (1e-200, 0), (1, 1e9)])
def test_scale_and_offset_change_nothing(key, test, scale, offset):
    width = {"sigma": scale} if test.func is smooth_w1_test else {}
    result = test(key, scale * X + offset, scale * Y + offset, **width)
    assert result.pvalue == test(key, X, Y).pvalue
    far = test(key, scale * X, scale * (Y + 9), **width)
    assert far.reject and far.statistic > far.critical_value


def test_frames_and_old_keys_give_the_same_result(key, test):
    x, y = (pd.DataFrame(rows, columns=list("abcd")) for rows in (X, Y))
    held = test(jax.random.PRNGKey(0), x, y[list("cadb")])
    chex.assert_trees_all_equal(tuple(held)[:5], tuple(test(key, X, Y))[:5])


@pytest.mark.slow
def test_compiled_batches_keep_the_answer_and_the_level(key, test):
    chex.clear_trace_counter()
    traced = chex.assert_max_traces(lambda key, x, y, alpha: test(key, x, y, alpha=alpha), n=1)
    batched = jax.jit(jax.vmap(traced))
    keys, alpha = jax.random.split(key, 500), np.full(500, 0.05)

    x, y = np.tile(X, (500, 1, 1)), np.tile(Y, (500, 1, 1))
    y[1:] += 100
    x[1, 3, 0], alpha[2], alpha[3] = np.nan, 0.001, 1.5
    result = batched(keys, x, y, alpha)
    assert result.pvalue[0] == test(keys[0], X, Y).pvalue
    assert np.isnan(result.pvalue[1:4]).all()
    assert result.reject[1:5].tolist() == [False, False, False, True]

    null, alpha = normal(2, 500, 20, 4), np.full(500, 0.05)
    assert_level(batched(keys, *null, alpha).reject, exact=True)
    # Ties: rare events, few values, and rows repeated from a short list.
    repeated = normal(4, 4)[(null[..., 0] * 1e6).astype(int) % 4]
    for tied in 1.0 * (null > 1.88), null.round(), repeated:
        assert_level(batched(keys, *tied, alpha).reject)


def test_new_values_need_no_new_compilation(key, test):
    test(key, X, Y)
    other_key = jax.random.key(1)
    with compilations() as compiled:
        test(other_key, Y, 3 * X, alpha=0.1)
    assert not compiled


@pytest.mark.parametrize("test", FIVE_TESTS, ids=lambda test: test.__name__)
@pytest.mark.slow
def test_new_sizes_share_their_compiled_code(key, test):
    sizes = [
        (200, 200),
        (170, 171),
        (240, 239),
        *np.random.default_rng(0).integers(170, 241, (5, 2)),
    ]
    # Equal sizes may have a kernel of their own, and a statistic that pauses has four programs.
    for some, most in (sizes[:2], 4), (sizes[2:], 0):
        with compilations() as compiled:
            for n, m in some:
                assert test(key, normal(n, 5), normal(m, 5) + 1, num_permutations=19).reject
        assert len(compiled) <= most


@pytest.mark.slow
def test_stopping_early_cuts_the_same_sequence_plain_or_traced(key, test):
    whole, (x, y) = partial(test, num_permutations=299), (X, Y[:17] - 0.1)
    full = whole(key, x, y)
    last = np.flatnonzero(full.null_distribution >= full.statistic)[4] + 1
    for result in whole(key, x, y, stop_after=5), jax.jit(partial(whole, stop_after=5))(key, x, y):
        assert result.pvalue == pytest.approx(5 / last)
        expected = np.where(np.arange(299) < last, full.null_distribution, np.nan)
        np.testing.assert_allclose(result.null_distribution, expected, rtol=2e-3, atol=1e-6)


def test_the_smallest_pvalue_compares_as_its_fraction(key):
    assert float(swjax.mmd_test(key, X, Y + 9).pvalue) <= 0.001


@pytest.mark.parametrize("generator", ["rbg", "unsafe_rbg"])
@pytest.mark.slow
def test_other_generators_work_under_vmap(generator):
    keys = jax.random.split(jax.random.key(0, impl=generator), 200)
    test = partial(swjax.sw_test, p=1, num_projections=2, num_permutations=19)
    pvalues = jax.jit(jax.vmap(test))(keys, *normal(2, 200, 9, 2)).pvalue
    assert_level(pvalues <= 0.5, 0.5, exact=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": 0}, "key must be a PRNG key"),
        ({"key": jax.random.split(jax.random.key(0))}, "key must be one key"),
        ({"alpha": 0.001}, "at least 999"),
        ({"alpha": 0}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"num_permutations": 0}, "num_permutations"),
        ({"num_permutations": 99.5}, "num_permutations"),
        ({"stop_after": 0}, "stop_after"),
        ({"x": normal(2, 500, 3), "y": normal(2, 500, 3) + 10}, "layout"),
        ({"x": normal(2, 40), "y": normal(2, 40)}, "layout"),
        ({"x": tuple(normal(3, 200)), "y": tuple(normal(2, 200))}, "layout"),
        ({"y": np.where(np.arange(20)[:, None] == 7, np.nan, Y)}, "y has .* row 7"),
    ],
)
def test_bad_input_gets_no_pvalue(key, test, change, cause):
    with pytest.raises(ValueError, match=cause):
        test(**{"key": key, "x": X, "y": Y, **change})


@pytest.mark.parametrize("test", WHOLE_SAMPLE_TESTS)
class TestSmallSamples:
    def test_different_constants(self, key, test):
        assert test(key, [1] * 4, [2] * 4).pvalue == pytest.approx(2 / 70)

    @pytest.mark.slow
    def test_one_row_with_many_features(self, key, test):
        assert test(key, normal(1, 300) + 9, normal(24, 300, seed=1)).pvalue == pytest.approx(
            1 / 25
        )

    @pytest.mark.slow
    def test_three_rows_against_thousands(self, key, test):
        assert test(key, [9, 10, 11], normal(5000), num_permutations=19).pvalue == pytest.approx(
            0.05
        )


@pytest.mark.parametrize("test", [swjax.mmd_test, swjax.adaptive_test])
@pytest.mark.parametrize("far", [(1e9, 1e12), (1e20, 1e30)])
def test_far_rows_do_not_blind_the_robust_tests(key, test, far):
    x = X.copy()
    x[:2, 0] = far
    assert test(key, x, Y + np.array([3, 0, 0, 0]), num_permutations=99).pvalue == pytest.approx(
        0.01
    )
