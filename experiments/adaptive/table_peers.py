"""Peers for tables with categories and gaps, in NumPy, so that a new shape compiles nothing."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp
from sklearn.ensemble import HistGradientBoostingClassifier

import swjax
from swjax import Design

FUSE_ROWS, _PERMUTATIONS = 1000, 199


def each_column(rng: Generator, pool: pd.DataFrame, in_x: np.ndarray) -> float:
    """Kolmogorov–Smirnov for numbers and χ² for categories and gaps, with Bonferroni's bound."""
    numbers, pvalues = pool.select_dtypes("number"), []
    gaps = numbers.isna().loc[:, numbers.isna().any()]
    for _, column in (*pool.select_dtypes("category").items(), *gaps.items()):
        counts = stats.contingency.crosstab(in_x, pd.factorize(column)[0]).count
        pvalues.append(stats.chi2_contingency(counts).pvalue)
    x, y = numbers.to_numpy()[in_x], numbers.to_numpy()[~in_x]
    with warnings.catch_warnings(action="ignore"):  # A column may be all gaps in one sample.
        pvalues += list(stats.ks_2samp(x, y, method="asymp", nan_policy="omit").pvalue)
    return len(pvalues) * np.nanmin(pvalues)


def boosted_trees(rng: Generator, pool: pd.DataFrame, in_x: np.ndarray) -> float:
    """Trees are fitted to half of the rows, and a rank test compares their scores on the others."""
    trains, rows = rng.random(len(pool)) < 0.5, as_numbers(pool)
    if min(in_x[trains].sum(), (~in_x[trains]).sum(), in_x[~trains].sum()) < 2:
        return 1.0
    leaf = int(np.clip(len(pool) // 20, 3, 20))
    model = HistGradientBoostingClassifier(
        max_iter=50, min_samples_leaf=leaf, max_bins=64, early_stopping=False
    )
    scores = model.fit(rows[trains], in_x[trains]).decision_function(rows[~trains])
    own = in_x[~trains]
    return stats.mannwhitneyu(scores[own], scores[~own], alternative="greater").pvalue


def fuse(rng: Generator, pool: pd.DataFrame, in_x: np.ndarray) -> float:
    """MMD-FUSE on standardised columns, as in ``fuse.py``. It is NaN past ``FUSE_ROWS``."""
    if len(pool) > FUSE_ROWS:
        return np.nan
    rows, (n, m) = as_numbers(pool), np.bincount(~in_x)
    rows = rows / np.where(rows.std(axis=0) > 0, rows.std(axis=0), 1)
    splits = np.array([in_x, *rng.permuted(np.tile(in_x, (_PERMUTATIONS, 1)), axis=1)], np.float32)
    pairs, normalised = min(n, m) * (min(n, m) - 1), []
    for metric in "euclidean", "cityblock":
        distances = pdist(rows, metric).astype(np.float32)
        low, high = np.quantile(distances[distances > 0], [0.05, 0.95])
        for width in np.linspace(low / 2, 2 * high, 10, dtype=np.float32):
            scaled = distances / width
            kernel = np.exp(
                -(scaled**2 / 2 if metric == "euclidean" else 2**0.5 * scaled).clip(max=40)
            )
            norm, gram = np.sqrt(2 * np.sum(kernel**2) / pairs), squareform(kernel - kernel.mean())
            within_x = np.sum(splits @ gram * splits, axis=1)
            across = splits @ gram.sum(axis=1) - within_x
            within_y = gram.sum() - within_x - 2 * across
            mmd = within_x / (n * (n - 1)) + within_y / (m * (m - 1)) - 2 * across / (n * m)
            normalised.append(mmd / norm * pairs)
    fused = logsumexp(normalised, axis=0)
    return np.mean(fused >= fused[0])


def as_numbers(pool: pd.DataFrame) -> np.ndarray:
    """Categories become indicators, and gaps the median with an indicator."""
    numbers, categories = pool.select_dtypes("number"), pool.select_dtypes("category")
    parts = [
        numbers.fillna(numbers.median()).fillna(0),
        numbers.isna().loc[:, numbers.isna().any()],
    ]
    parts += [pd.get_dummies(column, dummy_na=column.hasnans) for _, column in categories.items()]
    return np.hstack([part.to_numpy(float) for part in parts])


PEERS: dict[str, Callable] = {
    "each column": each_column,
    "boosted trees": boosted_trees,
    "MMD-FUSE": fuse,
}
TESTS = ["adaptive", *PEERS]


def rejections(
    key: jax.Array, test: str, problems: Iterable[tuple[Any, Any, Design | None]]
) -> list[float]:
    """1 or 0 for each problem at α = 0.05, or NaN if the test cannot take it."""
    rng, pvalues = np.random.default_rng(jax.random.key_data(key).tolist()), []
    for number, (x, y, design) in enumerate(problems):
        if test == "adaptive":
            own = jax.random.fold_in(key, number)
            pvalues.append(float(swjax.adaptive_test(own, x, y, design=design).pvalue))
        elif design is None:
            pool = pd.concat(map(pd.DataFrame, (x, y)), ignore_index=True)
            if isinstance(x, pd.DataFrame):
                pool = pool.astype(dict.fromkeys(x.select_dtypes("category"), "category"))
            pvalues.append(PEERS[test](rng, pool, np.arange(len(pool)) < len(x)))
        else:
            pvalues.append(np.nan)
    return np.where(np.isnan(pvalues), np.nan, np.array(pvalues) <= 0.05).tolist()
