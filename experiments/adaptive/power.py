"""The adaptive test's power beside five other tests, on the suite and on held-out alternatives."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import swjax
from experiments.adaptive.fuse import mmd_fuse
from experiments.adaptive.held_out import HELD_OUT
from experiments.adaptive.suite import SUITE
from experiments.runner import Run

SCENARIOS = SUITE | HELD_OUT
PEER_PERMUTATIONS = 511  # as in the MMD-FUSE runs that ours is checked against
MARKS = {
    "adaptive": {"color": "C3", "marker": "o", "s": 60, "zorder": 3},
    "MMD-FUSE": {"color": "C0", "marker": "D", "s": 28},
    "sw_test": {"color": "C2", "marker": "s", "s": 24},
    "MMD linear": {"color": "0.6", "marker": "|"},
    "MMD Gaussian": {"color": "0.6", "marker": "+"},
    "MMD Laplace": {"color": "0.6", "marker": "x", "s": 22},
}


def make_test(name: str, n: int) -> Callable:
    if name == "adaptive":
        return swjax.adaptive_test
    if name == "MMD-FUSE":
        return partial(mmd_fuse, num_permutations=PEER_PERMUTATIONS)
    if name == "sw_test":
        return partial(swjax.sw_test, num_projections=n, num_permutations=PEER_PERMUTATIONS)
    kernel = name.removeprefix("MMD ").lower()
    return partial(swjax.mmd_test, kernel=kernel, num_permutations=PEER_PERMUTATIONS)


def rate(key: jax.Array, scenario: str, test: str, n: int, trials: int) -> jax.Array:
    return swjax.power(key, SCENARIOS[scenario][0], make_test(test, n), n, num_trials=trials).rate


def draw(ax: Axes, rates: dict[str, dict[str, float]]) -> None:
    """One row for each scenario, from the adaptive test's largest lead to its largest loss."""
    rows = sorted((name for name in rates if name != "mean of all"), key=lambda s: -lead(rates[s]))
    rows.append("mean of all")
    for test in rates["mean of all"]:
        ax.scatter([rates[name][test] for name in rows], rows, label=test, **MARKS[test])  # type: ignore[arg-type]
    ax.axhline(len(rows) - 1.5, color="0.2", linewidth=0.8)
    ax.set(xlim=(0, 1.02), xlabel="power at α = 0.05")
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    ax.invert_yaxis()


def lead(rates: dict[str, float]) -> float:
    return rates.get("adaptive", 0) - max(r for test, r in rates.items() if test != "adaptive")


def main(run: Run) -> None:
    tests, trials = run.choose((list(MARKS), 300), quick=(["MMD-FUSE"], 2))
    groups = {"The suite": list(SUITE), "Held out from the design": list(HELD_OUT)}
    groups = run.choose(groups, quick={"The suite": ["cov"]})
    figure, summary = Figure(figsize=(10, 5.2), layout="constrained"), {}
    for ax, (title, names) in zip(figure.subplots(1, 2), groups.items(), strict=False):
        rates = {
            name: {
                test: run.cell(rate, scenario=name, test=test, n=SCENARIOS[name][1], trials=trials)
                for test in tests
            }
            for name in names
        }
        rates["mean of all"] = {t: float(np.mean([rates[s][t] for s in names])) for t in tests}
        draw(ax, rates)
        ax.set_title(title)
        summary[title] = rates
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    run.finish(figure, summary)
