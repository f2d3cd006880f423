"""The serial design's level, power and refusals on time series and on Markov chains."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import scipy.signal

from experiments.benchmarks.race import draw_figures
from experiments.designs.studies import TESTS, trials_of
from experiments.runner import Run
from swjax import Design

BLOCK = 50  # series are drawn this many at a time
Shape = tuple[int, ...]


def autoregressive(rng: np.random.Generator, shape: Shape, rho: float) -> np.ndarray:
    """(series, rows, d) with standard normal rows."""
    noise = rng.normal(size=shape)
    noise[:, 1:] *= (1 - rho**2) ** 0.5
    return scipy.signal.lfilter([1], [1, -rho], noise, axis=1)


def filtered(rng: np.random.Generator, shape: Shape, weights: dict[int, float]) -> np.ndarray:
    """An autoregression with these weights by lag, at unit variance."""
    polynomial = [1, *(-weights.get(lag + 1, 0) for lag in range(max(weights)))]
    noise = rng.normal(size=(shape[0], shape[1] + 1000, shape[2]))
    rows = scipy.signal.lfilter([1], polynomial, noise, axis=1)[:, 1000:]
    return rows / np.linalg.norm(scipy.signal.lfilter([1], polynomial, np.eye(1, 2000)))


def wave(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """A sine of period 12 and noise, with half the variance each."""
    phase = np.arange(shape[1])[:, None] / 12 + rng.random((shape[0], 1, shape[2]))
    return np.sin(2 * np.pi * phase) + rng.normal(size=shape) / 2**0.5


def garch(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """GARCH(1, 1) with weights 0.15 and 0.8, whose rows depend on each other in spread alone."""
    rows, variance = rng.normal(size=(shape[0], shape[1] + 100, shape[2])), 1.0
    for row in rows.swapaxes(0, 1):
        row *= variance**0.5
        variance = 0.05 + 0.15 * row**2 + 0.8 * variance
    return rows[:, 100:]


def metropolis(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Random-walk chains on the standard normal, each started from it."""
    chains = rng.normal(size=shape)
    steps, luck = chains * 2.38 / shape[2] ** 0.5, rng.exponential(size=shape[:2])
    for t in range(1, shape[1]):
        here, there = chains[:, t - 1], chains[:, t - 1] + steps[:, t]
        accept = np.sum(there**2 - here**2, axis=1) / 2 < luck[:, t]
        chains[:, t] = np.where(accept[:, None], there, here)
    return chains


def faint_drift(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """A tenth of the variance is AR(1) with ρ = 0.95, and the rest is noise."""
    return 0.1**0.5 * autoregressive(rng, shape, 0.95) + 0.9**0.5 * rng.normal(size=shape)


def four_chains(rng: np.random.Generator, shape: Shape, draw: Callable = metropolis) -> np.ndarray:
    return draw(rng, (4 * shape[0], shape[1] // 4, shape[2])).reshape(shape)


def ar(rho: float) -> Callable:
    return partial(autoregressive, rho=rho)


class Case(NamedTuple):
    """Two samples of one law.

    Attributes:
        shift: How far y moves for the power. In d > 1 each feature moves less.
        cost: The number of trials for the level is divided by this.
        stray: Whether the last quarter of x moves instead of y.
    """

    draw_x: Callable
    n: int
    draw_y: Callable
    m: int
    shift: float
    dims: tuple[int, ...] = (1,)
    cost: int = 1
    stray: bool = False
    design: Design = Design(serial=True)


def alike(draw: Callable, n: int, shift: float, *dims: int, cost: int = 1) -> Case:
    return Case(draw, n, draw, n, shift, dims or (1,), cost)


def stray_chain(rho: float, design: Design) -> Case:
    draw = partial(four_chains, draw=ar(rho))
    return Case(draw, 4000, ar(0), 1000, 1, cost=4, stray=True, design=design)


CASES = {
    "AR(1), ρ = 0": alike(ar(0), 150, 0.35, 1, 10),
    "AR(1), ρ = 0.5": alike(ar(0.5), 500, 0.5, 1, 10, cost=2),
    "AR(1), ρ = 0.9": alike(ar(0.9), 2000, 0.8, 1, 10, cost=2),
    "AR(1), ρ = 0.98": alike(ar(0.98), 8000, 0.8, 1, 10, cost=4),
    "Metropolis chain against four": Case(metropolis, 2000, four_chains, 2000, 0.8, (1, 10), 2),
    "Metropolis chain against exact draws": Case(metropolis, 1000, ar(0), 5000, 0.8, (1, 10), 10),
    "Season of 12": alike(partial(filtered, weights={12: 0.6}), 240, 0.8),
    "Season of 52": alike(partial(filtered, weights={52: 0.6}), 240, 0.8),
    "Sine under noise": alike(wave, 240, 0.5),
    "AR(2) cycle": alike(partial(filtered, weights={1: 1.56, 2: -0.81}), 500, 0.8),
    "AR(1), ρ = -0.6": alike(ar(-0.6), 500, 0.5),
    "GARCH": alike(garch, 1000, 0.8),
    "Weak AR(1), ρ = 0.1": alike(ar(0.1), 150, 0.5, 1, 10),
    "Faint drift": alike(faint_drift, 1000, 0.8, cost=2),
    "Faint drift, short": alike(faint_drift, 200, 0.8, cost=2),
    "Short AR(1), ρ = 0.3": alike(ar(0.3), 50, 1.2),
    "Short AR(1), ρ = 0.7": alike(ar(0.7), 30, 2),
    **{
        f"Four chains, ρ = {rho}, {name}": stray_chain(rho, design)
        for rho in (0.5, 0.9)
        for name, design in [("chains", Design(chains=(4, 1))), ("serial", Design(serial=True))]
    },
}


def pvalues(key: jax.Array, x: np.ndarray, y: np.ndarray, design: Design) -> list[float]:
    """Those of sw_test and of adaptive_test, or NaN if the samples are refused."""
    try:
        # Ten splits as large settle that there is no rejection at 0.05, so stop there.
        adaptive = TESTS["adaptive_test"](key, x, y, design=design, stop_after=10)
    except ValueError:
        return [np.nan] * 2
    # Every test keeps the same rows, so they are thinned only once.
    x, y = x[~np.isnan(adaptive.x_scores)], y[~np.isnan(adaptive.y_scores)]
    return [float(TESTS["sw_test"](key, x, y, stop_after=10).pvalue), float(adaptive.pvalue)]


def rates(key: jax.Array, name: str, dim: int, level_trials: int, power_trials: int) -> dict:
    """The level is among the trials that are answered. The power counts a refusal as a miss."""
    case = CASES[name]
    level_trials = -(-level_trials // case.cost)
    power_trials = min(power_trials, level_trials)
    trials = trials_of(key, max(level_trials, 2))
    xs, ys = (
        np.concatenate([draw(rng, (BLOCK, size, dim)) for _, rng in trials[side::BLOCK]])
        for side, (draw, size) in enumerate([(case.draw_x, case.n), (case.draw_y, case.m)])
    )

    def run(count: int, shift: float) -> np.ndarray:
        x_shift = shift * case.stray * (np.arange(case.n)[:, None] >= 0.75 * case.n)
        moved = xs[:count] + x_shift, ys[:count] + shift * (not case.stray)
        drawn = zip(trials, moved[0].astype(np.float32), moved[1].astype(np.float32), strict=False)
        return np.array([pvalues(own, x, y, case.design) for (own, _), x, y in drawn]).T

    null, moved = run(level_trials, 0), run(power_trials, case.shift / dim**0.35)
    answered = ~np.isnan(null[0])
    return {
        "trials": [level_trials, power_trials],
        "refused": 1 - answered.mean(),
        "refused, moved": np.isnan(moved[0]).mean(),
        "level": (null <= 0.05).sum(axis=1) / max(answered.sum(), 1),
        "power": (moved <= 0.05).mean(axis=1),
    }


def main(run: Run) -> None:
    names, level, power = run.choose(
        (list(CASES), 400, 100), quick=(list(CASES)[:1], 2, 1), full=(list(CASES), 4000, 400)
    )
    summary = {
        f"d = {dim}, {name}": run.cell(
            rates, name=name, dim=dim, level_trials=level, power_trials=power
        )
        for name in names
        for dim in run.choose(CASES[name].dims, quick=(1,))
    }
    run.finish(draw_figures({name: max(cell["level"]) for name, cell in summary.items()}), summary)
