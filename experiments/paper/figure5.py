"""The statistic's null distribution for three laws; smaller than the paper's without --full."""

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run

LAWS = {"gaussian": "Gaussian", "uniform": "Uniform on [-1, 1]²", "mixture": "Two Gaussians"}


def draw(key: jax.Array, law: str, n: int) -> jax.Array:
    if law == "uniform":
        return jax.random.uniform(key, (n, 2), minval=-1, maxval=1)
    noise_key, mode_key = jax.random.split(key)
    offset = 2.5 * jax.random.bernoulli(mode_key, 0.5, (n, 1)) if law == "mixture" else 0
    return jax.random.normal(noise_key, (n, 2)) + offset


def null_statistics(key: jax.Array, law: str, n: int, first: int, count: int) -> jax.Array:
    def statistic(repeat: jax.Array) -> jax.Array:
        x_key, y_key, direction_key = jax.random.split(jax.random.fold_in(key, repeat), 3)
        directions = swjax.uniform_directions(direction_key, n, 2)
        return swjax.sliced_wasserstein_cost(draw(x_key, law, n), draw(y_key, law, n), directions)

    return jax.lax.map(statistic, np.arange(first, first + count))


def main(run: Run) -> None:
    n, repeats, in_cell = run.choose((400, 2000, 2000), quick=(8, 4, 4), full=(8000, 4000, 50))
    figure, summary = Figure(figsize=(10, 3.2), layout="constrained"), {}
    for ax, (law, title) in zip(figure.subplots(1, 3), LAWS.items(), strict=True):
        starts = range(0, repeats, in_cell)
        values = np.ravel(
            [run.cell(null_statistics, law=law, n=n, first=i, count=in_cell) for i in starts]
        )
        ax.hist(values, bins=50, color="C0")
        ax.set(title=title, xlabel="SW₂²", ylabel="repeats")
        summary[law] = {"mean": values.mean(), "95%": np.quantile(values, 0.95)}
    note = "" if run.size == "full" else " (the paper has 8,000 and 4,000)"
    figure.suptitle(f"n = m = L = {n:,}, {repeats:,} repeats{note}")
    run.finish(figure, summary)
