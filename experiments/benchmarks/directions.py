"""Power against the number of directions, which sets the default's floor and cap."""

from functools import partial

import jax
from matplotlib.figure import Figure

import swjax
from experiments.paper.comparison import draw_rates
from experiments.paper.scenarios import Pair, gaussian_pair
from experiments.rates import plain_power
from experiments.runner import Run


def shifted(key: jax.Array, n: int, dim: int) -> Pair:
    """A mean shift along one feature, sized to give a middling power at any n and d."""
    x, y = gaussian_pair(key, n, dim)
    return x, y.at[:, 0].add(3.3 * dim**0.2 / n**0.5)


def power(key: jax.Array, n: int, dim: int, directions: int, trials: int) -> dict:
    test = partial(swjax.sw_test, num_projections=directions, num_permutations=39)
    return plain_power(key, partial(shifted, dim=dim), test, n, trials)


def main(run: Run) -> None:
    cases = run.choose([(30, 10), (30, 60), (30, 784), (300, 60)], quick=[(8, 2)])
    counts, trials = run.choose(([16, 64, 256, 1024, 4096], 300), quick=([2], 2))
    figure, summary = Figure(figsize=(6, 3.6), layout="constrained"), {}
    ax = figure.subplots()
    for n, dim in cases:
        tried = [count for count in counts if count * n < 500_000]
        cells = [run.cell(power, n=n, dim=dim, directions=count, trials=trials) for count in tried]
        draw_rates(ax, tried, cells, label=f"n = {n}, d = {dim}")
        summary[f"n = {n}, d = {dim}"] = {
            L: round(c["rate"], 2) for L, c in zip(tried, cells, strict=True)
        }
    ax.set(xscale="log", xlabel="directions L")
    run.finish(figure, summary)
