"""The coverage and width of both 95% intervals, for normal samples a known shift apart."""

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys

SHIFTS = [0, 0.1, 0.5, 2]
# For each dimension: the trials in a cell, the cells, and the resamples.
PLANS = {
    "norm": {1: (500, 1, 199), 2: (400, 1, 39), 3: (30, 5, 19)},
    "subsampling": {1: (200, 1, 199), 2: (200, 1, 39), 3: (20, 2, 39)},
}


def coverage_and_width(
    key: jax.Array,
    method: str,
    dim: int,
    shifts: list[float],
    trials: int,
    resamples: int,
    batch: int,
) -> list[list[float]]:
    rng, keys = host_generator(key, dim, batch), trial_keys(key, trials, batch)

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
    plans = run.choose(PLANS, quick={"norm": {1: (1, 1, 19)}})
    shifts = run.choose(SHIFTS, quick=SHIFTS[:1])
    figure, summary = Figure(figsize=(9, 3.4), layout="constrained"), {}
    axes = figure.subplots(1, 2)
    for (method, plan), style in zip(plans.items(), ("o-", "s--"), strict=False):
        for dim, (trials, batches, resamples) in plan.items():
            settings = {"method": method, "dim": dim, "trials": trials, "resamples": resamples}
            cells = [
                run.cell(coverage_and_width, shifts=shifts, batch=b, **settings)
                for b in range(batches)
            ]
            label, means = f"{method}, d = {dim}", np.mean(cells, axis=0).T
            summary[label] = dict(zip(("coverage", "width"), means.round(3), strict=True))
            for ax, values in zip(axes, means, strict=True):
                ax.plot(list(map(str, shifts)), values, style, color=f"C{dim - 1}", label=label)
    axes[0].axhline(0.95, color="k", linewidth=0.8)
    axes[0].set(xlabel="true distance", ylabel="coverage")
    axes[1].set(xlabel="true distance", ylabel="mean width")
    axes[1].legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    run.finish(figure, summary)
