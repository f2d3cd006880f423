"""The type I error of the SW test at n = m = 50, over 2,000 trials."""

import jax
from matplotlib.figure import Figure

import swjax
from experiments.paper.comparison import PERMUTATIONS, SW_SHARES, make_test, rate_of
from experiments.runner import Run

IN_PAPER = dict(zip(SW_SHARES, (0.04982, 0.04844, 0.04961), strict=True))


def gaussian(key: jax.Array, n: int) -> jax.Array:
    return jax.random.normal(key, (n * 60,)).reshape(n, 60)


def level(key: jax.Array, test: str, n: int, trials: int, permutations: int) -> dict:
    chosen = make_test(test, n, permutations)
    return rate_of(swjax.type_i_error(key, gaussian, chosen, n, num_trials=trials))


def main(run: Run) -> None:
    tests, n, trials = run.choose((list(SW_SHARES), 50, 2000), quick=(["SW, L = n"], 8, 4))
    cells = {
        t: run.cell(level, test=t, n=n, trials=trials, permutations=PERMUTATIONS) for t in tests
    }
    figure = Figure(figsize=(5.5, 3), layout="constrained")
    ax = figure.subplots()
    lows, highs = ([cell[end] for cell in cells.values()] for end in ("low", "high"))
    ax.vlines(tests, lows, highs)
    ax.plot(tests, [cell["rate"] for cell in cells.values()], "o", label="measured, 95% interval")
    ax.plot(tests, [IN_PAPER[test] for test in tests], "x", label="the paper")
    ax.axhline(10 / 201, color="0.4", linestyle="--", label="exact level, 10/201")
    ax.set(ylabel="type I error", ylim=(0, 0.08))
    ax.margins(x=0.2)
    ax.legend(loc="lower right")
    run.finish(figure, cells)
