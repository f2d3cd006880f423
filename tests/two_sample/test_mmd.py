import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import swjax
from tests.references import every_split, exact_pvalue, normal

KERNELS = {
    "linear": lambda a, b, h: a @ b.T,
    "gaussian": lambda a, b, h: np.exp(-(cdist(a, b) ** 2) / (2 * h**2)),
    "laplace": lambda a, b, h: np.exp(-cdist(a, b) / h),
}


@pytest.mark.parametrize(
    ("kernel", "bandwidth"), [*((kernel, None) for kernel in KERNELS), ("gaussian", 7.0)]
)
def test_matches_the_textbook_formula_on_every_split(key, kernel, bandwidth):
    repeated = normal(3, 20)[[0, 0, 0, 1, 0, 1, 2, 2, 1]]
    for pooled in normal(9, 20) + 50, repeated:
        distances = pdist(pooled)
        h, k = bandwidth or np.median(distances[distances > 0]), KERNELS[kernel]

        def squared_mmd(a, b, h=h, k=k):
            return k(a, a, h).mean() + k(b, b, h).mean() - 2 * k(a, b, h).mean()

        expected = every_split(squared_mmd, pooled[:4] - pooled[0], pooled[4:] - pooled[0])
        result = swjax.mmd_test(key, pooled[:4], pooled[4:], kernel=kernel, bandwidth=bandwidth)
        np.testing.assert_allclose(result.null_distribution, expected, rtol=1e-4, atol=1e-6)
        assert result.pvalue == pytest.approx(exact_pvalue(expected))


def test_wide_rows_keep_their_small_distances_among_many(key):
    """Half of the rows lie in a tight far cluster with copies, which a product alone would blur."""
    rows = normal(700, 50)
    rows[::2] = 30 + normal(350, 50, seed=1)[np.arange(350) // 2] / 10
    distances, signs = pdist(rows), np.repeat([1 / 301, -1 / 399], [301, 399])
    for bandwidth in None, 0.5:
        h = bandwidth or np.median(distances[distances > 0])
        result = swjax.mmd_test(key, rows[:301], rows[301:], kernel="laplace", bandwidth=bandwidth)
        expected = signs @ KERNELS["laplace"](rows, rows, h) @ signs
        assert result.statistic == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (5001, {}, "10,000 rows.*sw_test"),
        (5, {"kernel": "rbf"}, "kernel must be one of"),
        (5, {"bandwidth": 0}, "bandwidth must be"),
        (5, {"kernel": "linear", "bandwidth": 1}, "no bandwidth"),
    ],
)
def test_refusals(key, rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.mmd_test(key, np.zeros(rows), np.zeros(rows), **options)
