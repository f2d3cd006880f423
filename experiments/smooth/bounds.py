"""How far apart smooth_w1_bounds are, by dimension and σ."""

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator

SIGMAS = [0.01, 0.3, 1, 3, 10]
CASES = {"null": (0, 1), "shift of 2": (2, 1), "scale of 1.5": (0, 1.5)}


def ratios(key: jax.Array, dim: int, n: int, sigmas: list[float]) -> dict[str, list[float]]:
    x, y = host_generator(key, dim).normal(size=(2, n, dim))

    def ratio(shift: float, scale: float, sigma: float) -> float:
        low, high = swjax.smooth_w1_bounds(key, x, scale * y + shift / np.sqrt(dim), sigma)
        return float(high / low)

    return {name: [ratio(*case, sigma) for sigma in sigmas] for name, case in CASES.items()}


def main(run: Run) -> None:
    dims, n, sigmas = run.choose(([2, 10, 100], 200, SIGMAS), quick=([2], 4, [1]))
    summary = {f"d = {dim}": run.cell(ratios, dim=dim, n=n, sigmas=sigmas) for dim in dims}
    figure = Figure(figsize=(9, 3), layout="constrained")
    for ax, case in zip(figure.subplots(1, 3, sharey=True), CASES, strict=True):
        for label, values in summary.items():
            ax.semilogx(sigmas, values[case], "o-", label=label)
        ax.set(title=case, xlabel="σ")
    figure.axes[0].set(ylabel="high / low")
    figure.axes[1].legend()
    run.finish(figure, summary)
