"""The pooled bootstrap's law of the scaled distance, beside the simulated one."""

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import ks_2samp

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator


def both_laws(key: jax.Array, dim: int, n: int, draws: int) -> dict[str, np.ndarray]:
    pairs = host_generator(key, dim).normal(size=(draws + 1, 2, n, dim))
    x, y = pairs[0]
    result = swjax.smooth_w1_test(key, x, y, 1.0, calibration="bootstrap", num_permutations=draws)
    simulated = np.array([swjax.smooth_w1(x, y, 1.0) for x, y in pairs[1:]])
    rate = np.sqrt(n / 2)
    return {"simulated": rate * simulated, "bootstrap": rate * np.asarray(result.null_distribution)}


def main(run: Run) -> None:
    plan = run.choose({1: 1000, 2: 1000, 3: 100}, quick={1: 19})
    figure, summary = Figure(figsize=(9, 3), layout="constrained"), {}
    for ax, (dim, draws) in zip(figure.subplots(1, 3, sharey=True), plan.items(), strict=False):
        laws = run.cell(both_laws, dim=dim, n=200, draws=draws)
        for name, values in laws.items():
            ax.ecdf(values, label=name)
        ax.set(title=f"d = {dim}", xlabel="√(n/2) W1σ")
        summary[f"d = {dim}"] = {
            "95% quantile": {name: np.quantile(values, 0.95) for name, values in laws.items()},
            "largest gap": ks_2samp(*laws.values()).statistic,
        }
    figure.axes[0].set(ylabel="cumulative probability")
    figure.axes[0].legend(loc="lower right")
    run.finish(figure, summary)
