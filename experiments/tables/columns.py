"""feature_tests on 102 × 6,033 genes: discoveries beside t-tests, time and memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.stats import false_discovery_control, ttest_ind

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.fresh_process import first_call
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys
from experiments.timing import median_seconds

# The sizes of the prostate data of Singh et al. (2002), in which t-tests find 21 genes.
N, M, GENES, CHANGED = 50, 52, 6033, 120
CHANGES = {"shift": lambda y: y + 0.62, "spread": lambda y: 2 * y}


def genes(rng: np.random.Generator, change: str, dim: int = GENES) -> tuple[Any, Any]:
    x, y = np.split(rng.normal(size=(N + M, dim)), [N])
    y[:, :CHANGED] = CHANGES[change](y[:, :CHANGED])
    return x, y


def discoveries(key: jax.Array, change: str, dim: int, trials: int) -> dict[str, float]:
    rng, rows = host_generator(key), []
    for trial_key in trial_keys(key, trials):
        x, y = genes(rng, change, dim)
        qvalues = (
            swjax.feature_tests(trial_key, x, y).qvalues,
            false_discovery_control(ttest_ind(x, y).pvalue),
        )
        found = np.array(qvalues) <= 0.05
        false = found[:, CHANGED:].sum(axis=1) / np.maximum(found.sum(axis=1), 1)
        rows.append([*found[:, :CHANGED].sum(axis=1), *false])
    names = "found", "found by t-tests", "FDR", "FDR of t-tests"
    return {
        f"{change}: {name}": mean for name, mean in zip(names, np.mean(rows, axis=0), strict=True)
    }


def call() -> swjax.FeatureResult:
    return swjax.feature_tests(jax.random.key(0), *genes(np.random.default_rng(0), "shift"))


def cost(key: jax.Array) -> dict[str, float]:
    x, y = genes(np.random.default_rng(0), "shift")
    one_gene = partial(swjax.sw_test, key, x[:, 0], y[:, 0], num_permutations=99_999)
    calls: dict[str, Callable] = {"all": call, "one": one_gene}
    times = median_seconds(calls, 5)
    speed = GENES * times["one"] / times["all"]
    return {"times faster than sw_test": speed, "peak GB": first_call(call)["peak GB"]}


def main(run: Run) -> None:
    dim, trials = run.choose((GENES, 20), quick=(2, 1))
    found: dict[str, float] = {}
    for change in CHANGES:
        found |= run.cell(discoveries, change=change, dim=dim, trials=trials)
    if run.size != "quick":
        found |= run.cell(cost)
    run.finish(draw_figures(found), found)
