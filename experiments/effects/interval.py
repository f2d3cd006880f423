"""The coverage, width and cost of the interval for SW1."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr, poch

import swjax
from experiments.benchmarks.peers import gaussian_samples
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys
from experiments.timing import median_seconds

N, RESAMPLES = 200, 199
estimate_interval = partial(swjax.sliced_wasserstein_interval, num_resamples=RESAMPLES)
LAWS: dict[str, Callable] = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Poisson": lambda rng, shape: 1.0 * rng.poisson(2, shape),
}


def and_a_tenth(law: Callable, n: int = N) -> Callable:
    return lambda rng: law(rng, (2, n)) * [[1], [0.1]]


def revenue(rng: np.random.Generator, rate: float, n: int) -> np.ndarray:
    return (rng.random(n) < rate) * rng.lognormal(size=n)


# Where one law lies above the other, the distance is the gap in their means.
ON_A_LINE: dict[str, tuple[Callable, float]] = {
    "rates of 50% and 53%": (lambda rng: rng.random((2, N)) < [[0.5], [0.53]], 0.03),
    "rates of 2% and 0.1%": (lambda rng: rng.random((2, N)) < [[0.02], [0.001]], 0.019),
    "lognormal(1.5) and a tenth of it": (
        and_a_tenth(lambda rng, shape: rng.lognormal(0, 1.5, shape)),
        0.9 * np.exp(1.5**2 / 2),
    ),
    # The quantiles cross at the median, and E[exp(sZ); Z > 0] is exp(s²/2) Φ(s).
    "lognormal(2) and lognormal(1)": (
        lambda rng: rng.lognormal(0, [[2], [1]], (2, N)),
        np.exp(2) * (2 * ndtr(2) - 1) - np.exp(0.5) * (2 * ndtr(1) - 1),
    ),
    "lognormal(1.5), 20 rows and 400": (
        lambda rng: np.split(rng.lognormal(0, 1.5, 420), [20]),
        0,
    ),
    "t(3) and a tenth of it": (
        and_a_tenth(lambda rng, shape: rng.standard_t(3, shape)),
        0.9 * 2 * 3**0.5 / np.pi,
    ),
    "Pareto(1.5) and a tenth of it": (and_a_tenth(lambda rng, shape: rng.pareto(1.5, shape)), 1.8),
    "Pareto(1.2) and a tenth of it": (and_a_tenth(lambda rng, shape: rng.pareto(1.2, shape)), 4.5),
    "revenue from 3% and from 0.3%": (
        lambda rng: (revenue(rng, 0.03, N), revenue(rng, 0.003, N)),
        0.027 * np.exp(0.5),
    ),
}


def summarise(key: jax.Array, call: Callable, truth: float, trials: int) -> dict[str, float]:
    """The coverage and median width of ``call(key, rng)``, over the runs that are not refused."""
    rng, found = host_generator(key), []
    for trial_key in trial_keys(key, trials):
        with suppress(ValueError):
            found.append(jax.device_get(call(trial_key, rng)))
    _, low, high = np.transpose(found)
    covered = (low <= truth) & (truth <= high)
    return {
        "coverage": covered.mean(),
        "low misses": np.mean(low > truth),
        "high misses": np.mean(high < truth),
        "width": np.median(high - low),
        "refused": 1 - len(found) / trials,
    }


def shifted(key: jax.Array, law: str, dim: int, distance: float, trials: int) -> dict[str, float]:
    """A shift's SW1 is its length times the mean size of a unit vector's coordinate."""
    shift = distance * np.pi**0.5 * poch(dim / 2, 0.5) / dim**0.5

    def call(key: jax.Array, rng: np.random.Generator) -> Any:
        x, y = LAWS[law](rng, (2, N, dim))
        return estimate_interval(key, x, y + shift)

    return summarise(key, call, distance, trials)


def on_a_line(key: jax.Array, case: str, trials: int) -> dict[str, float]:
    draw, truth = ON_A_LINE[case]
    return summarise(key, lambda k, rng: estimate_interval(k, *draw(rng)), truth, trials)


def dependent(key: jax.Array, kind: str, trials: int) -> dict[str, float]:
    """A shift of 0.5 on a line, with a strong effect for each pair or cluster."""
    ids = np.arange(N) // 5

    def call(key: jax.Array, rng: np.random.Generator) -> Any:
        (x, y), effects = rng.normal(size=(2, 2, N))
        if kind == "pairs":
            x, y = x + 2 * effects[0], y + 2 * effects[0] + 0.5
            design = swjax.Design(paired=True)
        elif kind == "clusters":
            x, y = x + effects[0, ids], y + effects[1, ids] + 0.5
            design = swjax.Design(clusters=(ids, ids + N))
        else:
            x, y = x + 2 * effects[0, ids], y + 2 * effects[0, ids] + 0.5
            design = swjax.Design(clusters=(ids, ids))
        return estimate_interval(key, x, y, design=design)

    return summarise(key, call, 0.5, trials)


def tilted(key: jax.Array, tilt: float, dim: int, trials: int) -> dict[str, float]:
    """Importance weights turn N(0, I) into the law of y, so the distance is 0."""

    def call(key: jax.Array, rng: np.random.Generator) -> Any:
        x, y = rng.normal(size=(2, N, dim))
        y[:, 0] += tilt
        return estimate_interval(key, x, y, x_weights=np.exp(tilt * x[:, 0]))

    return summarise(key, call, 0, trials)


def crossover(rng: np.random.Generator, strata: int, shift: float, dim: int = 1) -> tuple:
    """x, y and a design. Strata have their own means, and shift y up and down in turn."""
    ids = np.arange(N) % strata
    x, y = rng.normal(size=(2, N, dim)) + rng.normal(size=(strata, dim))[ids]
    y[:, 0] += shift * (-1) ** ids
    return x, y, swjax.Design(strata=(ids, ids))


def stratified(
    key: jax.Array, strata: int, shift: float, dim: int, trials: int
) -> dict[str, float]:
    def call(key: jax.Array, rng: np.random.Generator) -> Any:
        x, y, design = crossover(rng, strata, shift, dim)
        return estimate_interval(key, x, y, design=design)

    return summarise(key, call, shift / (np.pi**0.5 * poch(dim / 2, 0.5)), trials)


def cost(key: jax.Array, rounds: int) -> float:
    data = key, *gaussian_samples(N, N, 10)
    calls: dict[str, Callable] = {"interval": partial(swjax.sliced_wasserstein_interval, *data)}
    times = median_seconds(calls | {"test": partial(swjax.sw_test, *data, p=1)}, rounds)
    return times["interval"] / times["test"]


def main(run: Run) -> None:
    trials = run.choose({1: 500, 10: 50}, quick={1: 2})
    rows = {
        f"{law}, d = {dim}, {distance}": run.cell(
            shifted, law=law, dim=dim, distance=distance, trials=count
        )
        for law in LAWS
        for dim, count in trials.items()
        for distance in (0, 0.05, 0.2, 2)
    }
    rows |= {case: run.cell(on_a_line, case=case, trials=trials[1]) for case in ON_A_LINE}
    for kind in "pairs", "clusters", "shared clusters":
        rows[kind] = run.cell(dependent, kind=kind, trials=trials[1])
    tilts = [(0.5, 1), (1, 1), (1.5, 1), (2, 1), (1.5, 10)]
    for tilt, dim in run.choose(tilts, quick=tilts[:1]):
        rows[f"tilt {tilt}, d = {dim}"] = run.cell(tilted, tilt=tilt, dim=dim, trials=trials[dim])
    designs = [(2, 1), (10, 1), (20, 1), (100, 1), (10, 10)]
    for (strata, dim), shift in product(run.choose(designs, quick=[]), (0, 1)):
        rows[f"{strata} strata, d = {dim}, shift {shift}"] = run.cell(
            stratified, strata=strata, shift=shift, dim=dim, trials=trials[dim]
        )
    ratio = None if run.size == "quick" else run.cell(cost, rounds=5)
    figure = draw_figures({name: row["coverage"] for name, row in rows.items()})
    run.finish(figure, rows | {"time over sw_test's": ratio})
