"""What the adaptive test says differs, on the mean shift and on the MNIST mixture."""

from collections import Counter

import jax
import numpy as np

import swjax
from experiments.example import SPECIES, penguin_test
from experiments.mnist import draw_mixture
from experiments.paper.scenarios import gaussian_pair
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys


def shifted_test(key: jax.Array, n: int, dim: int) -> swjax.AdaptiveResult:
    data_key, test_key = jax.random.split(key)
    x, y = gaussian_pair(data_key, n, dim)
    return swjax.adaptive_test(test_key, x, y.at[:, :2].add(0.6))


def flagged_features(key: jax.Array, n: int, dim: int, trials: int) -> dict:
    results = [shifted_test(trial_key, n, dim) for trial_key in jax.random.split(key, trials)]
    leading = [list(result.view_pvalues)[result.slice_view] for result in results]
    flags = np.array([result.feature_pvalues for result in results]) <= 0.05
    return {
        "both shifted": flags[:, :2].all(axis=1).mean(),
        "any other": flags[:, 2:].any(axis=1).mean(),
        "covariance flagged": np.mean([r.view_pvalues["covariance"] <= 0.05 for r in results]),
        "leading view": Counter(leading),
    }


def flagged_by_correlations(key: jax.Array, n: int, m: int, dim: int, trials: int) -> float:
    """How often any feature is flagged when every margin is N(0, 1), but y's correlate by 0.99."""
    rng, flagged = host_generator(key), []
    for trial_key in trial_keys(key, trials):
        y = 0.99**0.5 * rng.normal(size=(m, 1)) + 0.1 * rng.normal(size=(m, dim))
        result = swjax.adaptive_test(trial_key, rng.normal(size=(n, dim)), y)
        flagged.append(np.min(np.asarray(result.feature_pvalues)) <= 0.05)
    return float(np.mean(flagged))


def nines_on_top(key: jax.Array, n: int, top: int, trials: int) -> dict:
    shares = []
    for x_key, y_key, test_key in jax.random.split(key, (trials, 3)):
        (x, _), (y, is_nine) = draw_mixture(x_key, n, 0.0), draw_mixture(y_key, n, 0.15)
        scores = np.asarray(swjax.adaptive_test(test_key, x, y).y_scores)
        shares.append(np.asarray(is_nine)[np.argsort(-scores)[:top]].mean())
    return {"mean share of nines": np.mean(shares), "lowest": np.min(shares)}


def main(run: Run) -> None:
    n, dim, trials = run.choose((200, 60, 200), quick=(8, 5, 1))
    summary = {"mean": run.cell(flagged_features, n=n, dim=dim, trials=trials)}
    figure = swjax.plot.differences(penguin_test(), group_names=SPECIES)
    if run.size != "quick":
        summary["mnist"] = run.cell(nines_on_top, n=300, top=30, trials=20)
        summary["correlations"] = run.cell(
            flagged_by_correlations, n=40, m=470, dim=100, trials=500
        )
    run.finish(figure, summary)
