"""The level and power of tests on weighted rows, beside plain thinning and exact draws."""

from functools import partial
from itertools import product
from typing import Any

import jax
import numpy as np
import scipy.stats
from numpy.random import Generator

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys
from swjax import Design

_SETTINGS: dict[str, Any] = {"num_permutations": 199, "stop_after": 11}
TESTS: dict[str, Any] = {
    "adaptive_test": partial(swjax.adaptive_test, **_SETTINGS),
    "sw_test": partial(swjax.sw_test, num_projections=32, **_SETTINGS),
}


def target_law(name: str) -> Any:
    """The law of y's first column. That of x's is the standard normal."""
    kind, size = name.split()
    laws = {
        "shift": lambda a: scipy.stats.Normal(mu=a),
        "width": lambda a: scipy.stats.Normal(sigma=a),
        "mode": lambda a: scipy.stats.Mixture(
            [scipy.stats.Normal(mu=0.0), scipy.stats.Normal(mu=a)], weights=[0.5, 0.5]
        ),
        "t": lambda a: scipy.stats.make_distribution(scipy.stats.t)(df=a),
    }
    return laws[kind](float(size))


def study(rng: Generator, law: Any, n: int, shift: float) -> dict[str, tuple]:
    """x is weighted for the law that y has, unless that is moved along its second column."""
    x, y, exact = rng.normal(size=(3, n, 3))
    y[:, 0], exact[:, 0] = law.sample((2, n), rng=rng)
    y[:, 1] += shift
    logs = tuple(law.logpdf(rows[:, 0]) + rows[:, 0] ** 2 / 2 for rows in (x, y))
    weights = np.exp(logs[0] - logs[0].max())
    effective = round(weights.sum() ** 2 / (weights @ weights))
    return {
        "log_ratio": (x, y, Design(log_ratio=logs)),
        "weights": (x, y, Design(weights=(weights, None))),
        "plain thinning": (x[rng.random(n) < weights], y, None),
        "exact rows": (exact[:effective], y, None),
    }


def rates(
    key: jax.Array, test: str, way: str, target: str, n: int, shift: float, trials: int
) -> dict[str, float]:
    rng, law, found = host_generator(key, *target.encode()), target_law(target), []
    for trial_key in trial_keys(key, trials):
        x, y, design = study(rng, law, n, shift)[way]
        try:
            found.append(float(TESTS[test](trial_key, x, y, design=design).reject))
        except ValueError:
            found.append(np.nan)
    return {"rejected": np.nansum(found) / trials, "refused": np.isnan(found).mean()}


def main(run: Run) -> None:
    n, trials = run.choose((250, 400), quick=(40, 2))
    heavy = "shift 0.5", "shift 1.5", "shift 2.5", "width 3", "mode 3", "t 2"
    cases = [
        *product(["sw_test"], ["log_ratio", "weights", "plain thinning"], heavy, [0.0]),
        *product(["adaptive_test"], ["log_ratio", "weights"], heavy[1:4], [0.0]),
        *product(
            ["sw_test", "adaptive_test"],
            ["log_ratio", "exact rows", "weights", "plain thinning"],
            ["shift 0.5", "shift 1.5"],
            [0.3],
        ),
    ]
    found = {
        f"{test}, {way}, {target}, moved by {shift}": run.cell(
            rates, test=test, way=way, target=target, n=n, shift=shift, trials=trials
        )
        for test, way, target, shift in run.choose(cases, quick=cases[:1])
    }
    run.finish(draw_figures({case: own["rejected"] for case, own in found.items()}), found)
