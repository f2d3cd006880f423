"""The coverage, width and cost of the interval for SW1."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.special import poch

import swjax
from experiments.benchmarks.peers import gaussian_samples
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys
from experiments.timing import median_seconds

N = 200
LAWS: dict[str, Callable] = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Poisson": lambda rng, shape: 1.0 * rng.poisson(2, shape),
}
# Where one law lies above the other, the distance is the gap in their means.
ON_A_LINE: dict[str, tuple[Callable, float]] = {
    "rates of 50% and 53%": (lambda rng: rng.random((2, N)) < [[0.5], [0.53]], 0.03),
    "rates of 2% and 0.1%": (lambda rng: rng.random((2, N)) < [[0.02], [0.001]], 0.019),
    "lognormal(1.5) and a tenth of it": (
        lambda rng: rng.lognormal(0, 1.5, (2, N)) * [[1], [0.1]],
        0.9 * np.exp(1.5**2 / 2),
    ),
}


def summarise(key: jax.Array, call: Callable, truth: float, trials: int) -> dict[str, float]:
    """The coverage and mean width of ``call(key, rng)``, over the runs that are not refused."""
    rng, found = host_generator(key), []
    for trial_key in trial_keys(key, trials):
        with suppress(ValueError):
            found.append(jax.device_get(call(trial_key, rng)))
    _, low, high = np.transpose(found)
    covered = (low <= truth) & (truth <= high)
    return {"coverage": covered.mean(), "width": np.mean(high - low), "runs": len(found)}


def shifted(key: jax.Array, law: str, dim: int, distance: float, trials: int) -> dict[str, float]:
    """A shift's SW1 is its length times the mean size of a unit vector's coordinate."""
    shift = distance * np.pi**0.5 * poch(dim / 2, 0.5) / dim**0.5

    def call(key: jax.Array, rng: np.random.Generator) -> Any:
        x, y = LAWS[law](rng, (2, N, dim))
        return swjax.sliced_wasserstein_interval(key, x, y + shift)

    return summarise(key, call, distance, trials)


def on_a_line(key: jax.Array, case: str, trials: int) -> dict[str, float]:
    draw, truth = ON_A_LINE[case]
    return summarise(
        key, lambda k, rng: swjax.sliced_wasserstein_interval(k, *draw(rng)), truth, trials
    )


def dependent(key: jax.Array, kind: str, trials: int) -> dict[str, float]:
    """A shift of 0.5 on a line, with a strong effect for each pair or cluster, or with weights."""
    ids = np.arange(N) // 5

    def call(key: jax.Array, rng: np.random.Generator) -> Any:
        (x, y), effects = rng.normal(size=(2, 2, N))
        options: dict[str, Any] = {"y_weights": np.exp(0.5 * y)}  # which tilts y by 0.5
        if kind == "pairs":
            x, y = x + 2 * effects[0], y + 2 * effects[0] + 0.5
            options = {"design": swjax.Design(paired=True)}
        elif kind == "clusters":
            x, y = x + effects[0, ids], y + effects[1, ids] + 0.5
            options = {"design": swjax.Design(clusters=(ids, ids + N))}
        return swjax.sliced_wasserstein_interval(key, x, y, **options)

    return summarise(key, call, 0.5, trials)


def cost(key: jax.Array, rounds: int) -> float:
    data = key, *gaussian_samples(N, N, 10)
    calls: dict[str, Callable] = {"interval": partial(swjax.sliced_wasserstein_interval, *data)}
    times = median_seconds(calls | {"test": partial(swjax.sw_test, *data, p=1)}, rounds)
    return times["interval"] / times["test"]


def main(run: Run) -> None:
    trials = run.choose({1: 1000, 10: 200}, quick={1: 2})
    rows = {
        f"{law}, d = {dim}, {distance}": run.cell(
            shifted, law=law, dim=dim, distance=distance, trials=count
        )
        for law in LAWS
        for dim, count in trials.items()
        for distance in (0, 0.05, 0.2, 2)
    }
    rows |= {case: run.cell(on_a_line, case=case, trials=trials[1]) for case in ON_A_LINE}
    rows |= {
        k: run.cell(dependent, kind=k, trials=trials[1]) for k in ("pairs", "clusters", "weights")
    }
    ratio = None if run.size == "quick" else run.cell(cost, rounds=15)
    figure = draw_figures({name: row["coverage"] for name, row in rows.items()})
    run.finish(figure, rows | {"time over sw_test's": ratio})
