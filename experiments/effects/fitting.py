"""The coverage of fit_interval, and the level of a test of data against a model."""

from functools import partial
from typing import Any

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
    "smooth": lambda key, sample, data: swjax.smooth_w1(sample, data, 1.0, resolution=32),
}


def gaussian(key: jax.Array, params: dict[str, Any], n: int) -> jax.Array:
    return params["location"] + params["scale"] * jax.random.normal(key, (n,))


def coverage(key: jax.Array, loss: str, trials: int, resamples: int) -> dict[str, float]:
    start, rng, covered = {"location": 1.0, "scale": 1.0}, host_generator(key), []
    for trial_key in trial_keys(key, trials):
        data = rng.normal(TRUTH["location"], TRUTH["scale"], 200)
        _, low, high = swjax.fit_interval(
            trial_key, gaussian, start, data, LOSSES[loss],
            optimizer=OPTIMIZER, num_steps=STEPS, num_resamples=resamples,
        )  # fmt: skip
        covered.append([low[name] <= value <= high[name] for name, value in TRUTH.items()])
    rates = np.mean(covered, axis=0)
    return {f"coverage, {loss} loss, {name}": rate for name, rate in zip(TRUTH, rates, strict=True)}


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
    for loss, trials in run.choose({"sliced": 200, "smooth": 100}, quick={"sliced": 1}).items():
        found |= run.cell(coverage, loss=loss, trials=trials, resamples=19)
    if run.size != "quick":
        found |= run.cell(goodness_of_fit, trials=1000)
    run.finish(draw_figures(found), found)
