"""The bootstrap test's level and the radius's coverage, down to sizes that swjax refuses."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import LAWS, host_generator, trial_keys
from swjax.permutation.plan import plan_test
from swjax.smooth.cloud import pool_cloud, read_alone
from swjax.smooth.confidence import error_bound
from swjax.smooth.homogeneity import by_bootstrap

SHAPES = {1: (48,), 2: (32, 32)}


def level(key: jax.Array, dim: int, n: int, m: int, trials: int, resamples: int) -> dict[str, Any]:
    def rejects(trial: tuple[jax.Array, jax.Array]) -> jax.Array:
        key, rows = trial
        plan = plan_test(key, rows[:n], rows[n:], None, 0.05, resamples, None)
        result = by_bootstrap(plan, *pool_cloud(plan.pair, 1.0), SHAPES[dim])
        return jnp.where(result.is_distance, result.reject, jnp.nan)

    rate = jax.jit(lambda rows: jnp.nanmean(jax.lax.map(rejects, (trial_keys(key, trials), rows))))
    rng = host_generator(key, dim, n, m)
    return {name: rate(law(rng, (trials, n + m, dim))) for name, law in LAWS.items()}


def coverage(key: jax.Array, dim: int, n: int, trials: int, resamples: int) -> dict[str, Any]:
    """Each population is 2,000 draws from a law, so that the true distance is known.

    Runs that are refused, as a constant sample is, do not count.
    """

    @jax.jit
    def rate(population: jax.Array) -> jax.Array:
        def covers(key: jax.Array) -> jax.Array:
            sample_key, radius_key = jax.random.split(key)
            x = jax.random.choice(sample_key, population, (n,))
            pool, cloud = pool_cloud(read_alone(x), 1.0)
            bound = error_bound(radius_key, pool, cloud, 0.95, resamples, SHAPES[dim])
            radius = pool.restore(bound)
            return jnp.heaviside(radius - swjax.smooth_w1(x, population, 1.0), 1)

        return jnp.nanmean(jax.lax.map(covers, trial_keys(key, trials)))

    rng = host_generator(key, dim)
    return {name: rate(law(rng, (2000, dim))) for name, law in LAWS.items()}


def main(run: Run) -> None:
    sizes, trials = run.choose(([5, 10, 30, 200], 400), quick=([5], 2))
    line = {"dim": 1, "trials": trials, "resamples": run.choose(39, quick=19)}
    panels = {
        "Level, m = n": [run.cell(level, n=n, m=n, **line) for n in sizes],
        "Coverage of the radius": [run.cell(coverage, n=n, **line) for n in sizes],
    }
    summary: dict[str, Any] = {}
    if run.size != "quick":
        panels["Level, m = 500"] = [run.cell(level, n=n, m=500, **line) for n in sizes[:2]]
        plane = {"dim": 2, "trials": 100, "resamples": 19}
        summary["Level, d = 2, n = m = 10"] = run.cell(level, n=10, m=10, **plane)
        summary["Coverage, d = 2, n = 100"] = run.cell(coverage, n=100, **plane)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for ax, (title, rates) in zip(figure.subplots(1, 3), panels.items(), strict=False):
        summary[title] = {name: np.round([rate[name] for rate in rates], 3) for name in LAWS}
        for name, values in summary[title].items():
            ax.semilogx(sizes[: len(values)], values, "o-", label=name, markersize=4)
        ax.axhline(0.05 if "Level" in title else 0.95, color="k", linewidth=0.8)
        ax.set(title=title, xlabel="n")
    figure.axes[1].legend(fontsize="small")
    run.finish(figure, summary)
