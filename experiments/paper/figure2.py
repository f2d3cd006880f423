"""Power and time against the number of directions, on the mean shift at n = m = 140."""

from functools import partial

import jax
from matplotlib.figure import Figure

import swjax
from experiments.paper.comparison import PERMUTATIONS, TRIALS, draw_rates
from experiments.paper.scenarios import mean
from experiments.rates import plain_power
from experiments.runner import Run
from experiments.timing import median_seconds


def power_and_time(key: jax.Array, n: int, directions: int, trials: int, permutations: int) -> dict:
    test = partial(swjax.sw_test, num_projections=directions, num_permutations=permutations)
    timed = median_seconds({"seconds": partial(test, key, *mean(key, n))}, rounds=9)
    return plain_power(key, mean, test, n, trials) | timed


def main(run: Run) -> None:
    counts = run.choose([10, 35, 70, 140, 280, 560, 1120], quick=[2])
    n, trials = run.choose((140, TRIALS), quick=(8, 2))
    cells = [
        run.cell(power_and_time, n=n, directions=count, trials=trials, permutations=PERMUTATIONS)
        for count in counts
    ]
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_rates(left, counts, cells)
    left.set(xscale="log", xlabel="directions L")
    right.loglog(counts, [1000 * cell["seconds"] for cell in cells], "o-")
    right.set(xlabel="directions L", ylabel="milliseconds for one test")
    figure.suptitle(f"Mean shift, n = m = {n}")
    run.finish(figure, dict(zip(counts, cells, strict=True)))
