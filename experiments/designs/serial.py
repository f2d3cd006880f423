"""The serial design's level and power on autoregressive rows and on Markov chains."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import scipy.signal

from experiments.benchmarks.race import draw_figures
from experiments.designs.studies import TESTS, trials_of
from experiments.runner import Run
from swjax import Design


def autoregressive(rng: np.random.Generator, shape: tuple[int, ...], rho: float) -> np.ndarray:
    """(series, rows, d) with standard normal rows."""
    noise = rng.normal(size=shape)
    noise[:, 1:] *= (1 - rho**2) ** 0.5
    return scipy.signal.lfilter([1], [1, -rho], noise, axis=1)


def metropolis(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Random-walk chains on the standard normal, each started from it."""
    chains = rng.normal(size=shape)
    steps, luck = chains * 2.38 / shape[2] ** 0.5, rng.exponential(size=shape[:2])
    for t in range(1, shape[1]):
        here, there = chains[:, t - 1], chains[:, t - 1] + steps[:, t]
        accept = np.sum(there**2 - here**2, axis=1) / 2 < luck[:, t]
        chains[:, t] = np.where(accept[:, None], there, here)
    return chains


def four_chains(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return metropolis(rng, (4 * shape[0], shape[1] // 4, shape[2])).reshape(shape)


AR = {rho: partial(autoregressive, rho=rho) for rho in (0, 0.5, 0.9, 0.98)}
# The law and the rows of x and of y, and the shift to find. In d > 1 each feature moves less.
CASES: dict[str, tuple[Callable, int, Callable, int, float]] = {
    "AR(1), ρ = 0": (AR[0], 150, AR[0], 150, 0.35),
    "AR(1), ρ = 0.5": (AR[0.5], 500, AR[0.5], 500, 0.5),
    "AR(1), ρ = 0.9": (AR[0.9], 2000, AR[0.9], 2000, 0.8),
    "AR(1), ρ = 0.98": (AR[0.98], 8000, AR[0.98], 8000, 0.8),
    "Metropolis chain against four laid end to end": (metropolis, 2000, four_chains, 2000, 0.8),
    "Metropolis chain against five times as many independent draws": (
        metropolis,
        1000,
        AR[0],
        5000,
        0.8,
    ),
}


def rates(key: jax.Array, test: str, case: str, dim: int, counts: list[int]) -> dict:
    """``counts`` are the trials for the level, for the power, and for the free test's level."""
    draw_x, n, draw_y, m, shift = CASES[case]
    if draw_y is AR[0] and m > n:  # thousands of rows are kept, so each trial is costly
        counts = [-(-2 * count // 5) for count in counts]
    trials, found = trials_of(key, counts[0]), {}
    xs, ys = (
        np.concatenate(
            [
                draw(rng, (min(50, counts[0]), size, dim)).astype(np.float32)
                for _, rng in trials[side::50]
            ]
        )
        for side, (draw, size) in enumerate([(draw_x, n), (draw_y, m)])
    )

    def pvalues(count: int, shift: float, design: Design | None) -> np.ndarray:
        def pvalue(key: jax.Array, x: np.ndarray, y: np.ndarray) -> float:
            try:
                # Ten splits as large settle that there is no rejection at 0.05, so stop there.
                return float(
                    TESTS[test](key, x, y + np.float32(shift), design=design, stop_after=10).pvalue
                )
            except ValueError:  # too short for its autocorrelation
                return np.nan

        return np.array(
            [pvalue(k, x, y) for (k, _), x, y in zip(trials[:count], xs, ys, strict=False)]
        )

    serial, step = Design(serial=True), shift / dim**0.35
    null = pvalues(counts[0], 0, serial)
    found["level"], found["refused"] = np.mean(null[~np.isnan(null)] <= 0.05), np.isnan(null).mean()
    found["power"] = np.mean(pvalues(counts[1], step, serial) <= 0.05)
    found["level, free"] = np.mean(
        pvalues(counts[0] if draw_x is AR[0] else counts[2], 0, None) <= 0.05
    )
    if draw_x is AR[0]:
        found["power, free"] = np.mean(pvalues(counts[1], step, None) <= 0.05)
    return found


def main(run: Run) -> None:
    cases, dims, counts = run.choose(
        (list(CASES), [1, 10], [500, 100, 20]), quick=(list(CASES)[:1], [1], [2, 1, 1])
    )
    summary = {
        f"{test}, d = {dim}, {case}": run.cell(rates, test=test, case=case, dim=dim, counts=counts)
        for test in run.choose(list(TESTS), quick=["sw_test"])
        for dim in dims
        for case in cases
    }
    run.finish(draw_figures({name: found["level"] for name, found in summary.items()}), summary)
