import jax
import jax.numpy as jnp
import numpy as np
import pytest

from swjax.permutation.decision import decide


@jax.jit
def decide_all(statistics, alpha):
    options = {"tolerance": 1e-3, "exact": False, "restore": lambda value: value}
    return jax.vmap(lambda row: decide(row, alpha, **options))(statistics)


@pytest.mark.parametrize("total", [20, 100, 200, 1000])
@pytest.mark.parametrize("percent", [5, 10, 29])
def test_the_three_forms_of_the_decision_agree_at_every_rank(total, percent):
    # Row i observes the (i + 1)-th largest statistic.
    statistics = np.array([np.roll(np.arange(total, 0.0, -1), -i) for i in range(total)])
    result, alpha = decide_all(statistics, percent / 100), percent / 100
    expected = 100 * np.arange(1, total + 1) <= percent * total
    np.testing.assert_allclose(result.pvalue, np.arange(1, total + 1) / total, rtol=2e-7)
    np.testing.assert_array_equal(result.reject, expected)
    np.testing.assert_array_equal(result.statistic > result.critical_value, expected)
    np.testing.assert_array_equal(result.pvalue <= alpha, expected)
    np.testing.assert_array_equal(np.asarray(result.pvalue, float) <= alpha, expected)


def test_a_statistic_within_rounding_ties():
    result = decide_all(jnp.zeros((20, 20)).at[:, 0].set(1.0001).at[:, 1].set(1), 0.05)
    assert result.pvalue[0] == pytest.approx(0.1)
    assert result.statistic[0] == result.critical_value[0]


def test_nan_never_becomes_a_small_pvalue():
    result = decide_all(jnp.zeros((20, 20)).at[:, 0].set(1).at[0, 5].set(jnp.nan), 0.05)
    assert np.isnan(result.pvalue[0])
    assert result.reject.tolist() == [False] + [True] * 19
