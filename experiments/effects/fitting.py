"""The coverage of fit_interval, and the level of a test of data against a model."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys

TRUTH = {"location": 2.0, "scale": 1.5}
STEPS = 100
OPTIMIZER = optax.adam(optax.cosine_decay_schedule(0.1, STEPS))
LOSSES: dict[str, Any] = {
    "sliced": partial(swjax.sliced_wasserstein_distance, p=1),
    "cost": lambda key, sample, data: swjax.sliced_wasserstein_cost(sample, data, [[1.0]]),
    "smooth": lambda key, sample, data: swjax.smooth_w1(sample, data, 1.0, resolution=32),
}


def gaussian(key: jax.Array, params: dict[str, Any], n: int) -> jax.Array:
    return params["location"] + params["scale"] * jax.random.normal(key, (n,))


def lognormal(key: jax.Array, params: dict[str, Any], n: int) -> jax.Array:
    return jnp.exp(gaussian(key, params, n))


class Case(NamedTuple):
    """A model, the law of the data, and the parameters that fit that law best."""

    generator: Callable
    draw: Callable[[np.random.Generator, int], np.ndarray]
    truth: dict[str, float]
    start: dict[str, float]


NEAR_ONE = {"location": 1.0, "scale": 1.0}
CASES = {
    "Gaussian": Case(gaussian, lambda rng, n: rng.normal(2, 1.5, n), TRUTH, NEAR_ONE),
    "lognormal": Case(
        lognormal,
        lambda rng, n: rng.lognormal(size=n),
        {"location": 0, "scale": 1},
        {"location": 0.3, "scale": 0.6},
    ),
    # Under the cost, the best line through the quantiles of exp(Z) has the slope E[Z exp(Z)].
    "Gaussian for lognormal data": Case(
        gaussian,
        lambda rng, n: rng.lognormal(size=n),
        {"location": np.exp(0.5), "scale": np.exp(0.5)},
        NEAR_ONE,
    ),
}


def coverage(
    key: jax.Array, case: str, loss: str, n: int, trials: int, resamples: int
) -> dict[str, float]:
    """The share of runs that are refused, and each parameter's coverage among the others."""
    (generator, draw, truth, start), rng, covered = CASES[case], host_generator(key), []
    for trial_key in trial_keys(key, trials):
        with suppress(ValueError):
            _, low, high = swjax.fit_interval(
                trial_key, generator, start, draw(rng, n), LOSSES[loss],
                optimizer=OPTIMIZER, num_steps=STEPS, num_resamples=resamples,
            )  # fmt: skip
            covered.append([low[name] <= value <= high[name] for name, value in truth.items()])
    rates = dict(zip(truth, np.mean(covered, axis=0), strict=True))
    return rates | {"refused": 1 - len(covered) / trials}


def goodness_of_fit(key: jax.Array, trials: int) -> dict[str, float]:
    """The recipe of the docs, for a right model and for data with heavier tails."""

    def rate(draw: Any) -> float:
        def sample(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
            data_key, model_key = jax.random.split(key)
            return draw(data_key, n), gaussian(model_key, TRUTH, 10 * n)

        test = partial(swjax.smooth_w1_test, sigma=0.5, num_permutations=39, resolution=128)
        return float(swjax.power(key, sample, test, 100, num_trials=trials).rate)

    return {
        "level of the test of fit": rate(lambda key, n: gaussian(key, TRUTH, n)),
        "its power for t(3)": rate(
            lambda key, n: 2 + 1.5 / jnp.sqrt(3) * jax.random.t(key, 3, (n,))
        ),
    }


def main(run: Run) -> None:
    found: dict[str, float] = {}
    settings = [
        ("Gaussian", "sliced", 200, 100, 19),
        ("Gaussian", "smooth", 200, 40, 19),
        ("lognormal", "cost", 200, 150, 19),
        ("lognormal", "cost", 500, 100, 19),
        ("Gaussian for lognormal data", "cost", 200, 150, 19),
    ]
    for case, loss, n, trials, resamples in run.choose(
        settings, quick=[("Gaussian", "sliced", 200, 1, 19)]
    ):
        rates = run.cell(coverage, case=case, loss=loss, n=n, trials=trials, resamples=resamples)
        found |= {f"{case}, {loss}, n = {n}: {name}": rate for name, rate in rates.items()}
    if run.size != "quick":
        found |= run.cell(goodness_of_fit, trials=1000)
    run.finish(draw_figures(found), found)
