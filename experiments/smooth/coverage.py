"""The coverage and width of 95% intervals, for normal samples and for rare events."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys

SHIFTS = [0, 0.1, 0.5, 2]
# For each dimension: the trials, and the resamples.
PLANS = {
    "norm": {1: (200, 99), 2: (100, 39), 3: (20, 19)},
    "subsampling": {1: (200, 99), 2: (100, 39)},
}


def events(n: int, *rates: float) -> Callable[[np.random.Generator], Any]:
    return lambda rng: [rng.random(n) < rate for rate in rates]


# How to draw the samples, and the truth. Where one law lies above the other, the distance is
# the gap in their means. One sample asks for the radius, and its truth is the event's rate.
HARD_CASES: dict[str, tuple[Callable[[np.random.Generator], Any], float]] = {
    "0.5% against 0.1%": (events(200, 0.005, 0.001), 0.004),
    "2% against 0.1%": (events(200, 0.02, 0.001), 0.019),
    "lognormal against a tenth of it": (
        lambda rng: rng.lognormal(0, 1.5, (2, 200)) * [[1], [0.1]],
        0.9 * np.exp(1.5**2 / 2),
    ),
    "Pareto(2) against a tenth of it": (lambda rng: rng.pareto(2, (2, 200)) * [[1], [0.1]], 0.9),
    "radius, 3% at n = 30": (events(30, 0.03), 0.03),
}


def hard_coverage(
    key: jax.Array, cases: list[str], trials: int, resamples: int, method: str = "norm"
) -> dict[str, Any]:
    """The share of runs that are refused, and the coverage of the others."""

    def covers(key: jax.Array, samples: Any, truth: float) -> bool:
        if len(samples) == 1:
            radius = swjax.smooth_w1_radius(key, samples[0], 1.0, num_resamples=resamples)
            return abs(samples[0].mean() - truth) <= float(radius)
        x, y = samples
        _, low, high = swjax.smooth_w1_interval(
            key, x, y, 1.0, method=method, num_resamples=resamples
        )
        return float(low) <= truth <= float(high)

    def rates(case: str) -> dict[str, float]:
        (draw, truth), rng, covered = HARD_CASES[case], host_generator(key), []
        for trial_key in trial_keys(key, trials):
            with suppress(ValueError):
                covered.append(covers(trial_key, draw(rng), truth))
        return {"coverage": float(np.mean(covered)), "refused": 1 - len(covered) / trials}

    return {case: rates(case) for case in cases}


def coverage_and_width(
    key: jax.Array,
    method: str,
    dim: int,
    shifts: list[float],
    trials: int,
    resamples: int,
) -> list[list[float]]:
    rng, keys = host_generator(key, dim), trial_keys(key, trials)

    def at(shift: float) -> list[float]:
        pairs = rng.normal(size=(trials, 2, 200, dim))
        pairs[:, 1] += shift / np.sqrt(dim)
        _, low, high = np.transpose(
            [
                swjax.smooth_w1_interval(k, x, y, 1.0, method=method, num_resamples=resamples)
                for k, (x, y) in zip(keys, pairs, strict=True)
            ]
        )
        return [np.mean((low <= shift) & (shift <= high)), np.mean(high - low)]

    return [at(shift) for shift in shifts]


def main(run: Run) -> None:
    plans = run.choose(PLANS, quick={"norm": {1: (1, 19)}})
    shifts = run.choose(SHIFTS, quick=SHIFTS[:1])
    figure, summary = Figure(figsize=(9, 3.4), layout="constrained"), {}
    axes = figure.subplots(1, 2)
    for (method, plan), style in zip(plans.items(), ("o-", "s--"), strict=False):
        for dim, (trials, resamples) in plan.items():
            settings = {"method": method, "dim": dim, "trials": trials, "resamples": resamples}
            label = f"{method}, d = {dim}"
            means = np.transpose(run.cell(coverage_and_width, shifts=shifts, **settings))
            summary[label] = dict(zip(("coverage", "width"), means.round(3), strict=True))
            for ax, values in zip(axes, means, strict=True):
                ax.plot(list(map(str, shifts)), values, style, color=f"C{dim - 1}", label=label)
    cases, trials, resamples = run.choose(
        (list(HARD_CASES), 200, 99), quick=(["2% against 0.1%"], 2, 19)
    )
    for method in plans:
        summary[f"{method}, hard cases"] = run.cell(
            hard_coverage, cases=cases, trials=trials, resamples=resamples, method=method
        )
    axes[0].axhline(0.95, color="k", linewidth=0.8)
    axes[0].set(xlabel="true distance", ylabel="coverage")
    axes[1].set(xlabel="true distance", ylabel="mean width")
    axes[1].legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    run.finish(figure, summary)
