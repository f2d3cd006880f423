"""The level and power of the permutation test, beside those of sw_test."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run

TESTS: dict[str, Callable[..., Any]] = {
    "smooth_w1_test": partial(swjax.smooth_w1_test, sigma=1.0, num_permutations=39),
    "sw_test": partial(swjax.sw_test, num_permutations=39),
}
SHIFTS, SCALES = [0.4, 0.8], [1.25, 1.5]


def rejection_rates(key: jax.Array, test: str, dim: int, n: int, trials: int) -> list[float]:
    """Under the null, then at each shift, then at each scale."""

    @jax.jit
    def rate(shift: float, scale: float) -> jax.Array:
        def sample(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
            x, y = jax.random.normal(key, (2, n, dim))
            return x, scale * y + shift / jnp.sqrt(dim)

        return swjax.power(key, sample, TESTS[test], n, num_trials=trials, batch_size=1).rate

    cases = [(0.0, 1.0), *((shift, 1.0) for shift in SHIFTS), *((0.0, scale) for scale in SCALES)]
    return [float(rate(*case)) for case in cases]


def main(run: Run) -> None:
    dims, n, trials = run.choose(([1, 2, 10], 50, 200), quick=([4], 5, 1))
    tests = run.choose(list(TESTS), quick=["smooth_w1_test"])
    figure, summary = Figure(figsize=(9, 3.4), layout="constrained"), {}
    shifted, scaled = figure.subplots(1, 2, sharey=True)
    for index, dim in enumerate(dims):
        for test, style in zip(tests, ("o-", "s--"), strict=False):
            label = f"{test}, d = {dim}"
            rates = summary[label] = run.cell(
                rejection_rates, test=test, dim=dim, n=n, trials=trials
            )
            shifted.plot([0, *SHIFTS], rates[:3], style, color=f"C{index}", label=label)
            scaled.plot([1, *SCALES], rates[:1] + rates[3:], style, color=f"C{index}")
    shifted.set(xlabel="length of the shift", ylabel="rejection rate")
    scaled.set(xlabel="ratio of the scales")
    shifted.legend(fontsize="small")
    run.finish(figure, summary)
