"""The tests that practitioners use, each a function from (key, x, y) to a p-value."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial

import jax
import numpy as np
from scipy.stats import ks_2samp, norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import swjax
from experiments.adaptive.fuse import mmd_fuse
from experiments.adaptive.tables import Samples

Test = Callable[[jax.Array, np.ndarray, np.ndarray], float]

# After 50 larger values in 999, p is above 0.05 whatever follows, so stopping changes no verdict.
_STOP_AFTER = 50


def _stopping(test: Callable, **options: str) -> Test:
    return lambda key, x, y: float(test(key, x, y, stop_after=_STOP_AFTER, **options).pvalue)


def _standardised(test: Test, key: jax.Array, x: np.ndarray, y: np.ndarray) -> float:
    rows = np.vstack([x, y]).astype(float)
    spreads = rows.std(axis=0)
    rows = (rows - rows.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    return test(key, rows[: len(x)], rows[len(x) :])


def columnwise_ks(key: jax.Array, x: np.ndarray, y: np.ndarray) -> float:
    """A Kolmogorov–Smirnov test of each column, with Bonferroni's correction."""
    with warnings.catch_warnings(action="ignore"):  # SciPy says when it turns to the asymptotic law
        return min(1, x.shape[1] * ks_2samp(x.astype(float), y.astype(float)).pvalue.min())


def _out_of_bag_auc(x: np.ndarray, y: np.ndarray, shuffled: bool) -> float:
    in_x = np.arange(len(x) + len(y)) < len(x)
    in_x = np.random.default_rng(0).permutation(in_x) if shuffled else in_x
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(np.vstack([x, y]), in_x)
    return roc_auc_score(in_x, forest.oob_decision_function_[:, 1])


def forest_test(other_draws: Iterable[Samples]) -> Test:
    """A random forest's out-of-bag AUC, against a normal fit to its values on shuffled labels."""
    null = [_out_of_bag_auc(x, y, shuffled=True) for x, y in other_draws]
    fitted = norm(np.mean(null), np.std(null, ddof=1))
    return lambda key, x, y: fitted.sf(_out_of_bag_auc(x, y, shuffled=False))


PEERS: dict[str, Test] = {
    "KS": columnwise_ks,
    "FUSE": _stopping(mmd_fuse),
    "FUSE, standardised": partial(_standardised, _stopping(mmd_fuse)),
    "sw_test": _stopping(swjax.sw_test),
    **{
        f"MMD {kernel}": _stopping(swjax.mmd_test, kernel=kernel.lower())
        for kernel in ("linear", "Gaussian", "Laplace")
    },
}
