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
from experiments.rates import plain_power
from experiments.runner import Run

SCENARIOS = SUITE | HELD_OUT
MARKS = {
    "adaptive": {"color": "C3", "marker": "o", "s": 60, "zorder": 3},
    "MMD-FUSE": {"color": "C0", "marker": "D", "s": 28},
    "sw_test": {"color": "C2", "marker": "s", "s": 24},
    "MMD linear": {"color": "0.6", "marker": "|"},
    "MMD Gaussian": {"color": "0.6", "marker": "+"},
    "MMD Laplace": {"color": "0.6", "marker": "x", "s": 22},
}


TESTS: dict[str, Callable] = {
    "adaptive": swjax.adaptive_test,
    "MMD-FUSE": mmd_fuse,
    "sw_test": swjax.sw_test,
    **{
        f"MMD {kernel}": partial(swjax.mmd_test, kernel=kernel.lower())
        for kernel in ("linear", "Gaussian", "Laplace")
    },
}


def rate(key: jax.Array, scenario: str, test: str, trials: int) -> float:
    """Every test runs at its own defaults."""
    sample, n = SCENARIOS[scenario]
    return plain_power(key, sample, TESTS[test], n, trials)["rate"]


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
    tests = run.choose(
        dict.fromkeys(TESTS, 100) | {"adaptive": 300}, quick={"adaptive": 2, "MMD-FUSE": 2}
    )
    groups = {"The suite": list(SUITE), "Held out from the design": list(HELD_OUT)}
    groups = run.choose(groups, quick={"The suite": ["cov"]})
    figure, summary = Figure(figsize=(10, 5.2), layout="constrained"), {}
    for ax, (title, names) in zip(figure.subplots(1, 2), groups.items(), strict=False):
        rates = {
            name: {
                test: run.cell(rate, scenario=name, test=test, trials=count)
                for test, count in tests.items()
            }
            for name in names
        }
        rates["mean of all"] = {t: float(np.mean([rates[s][t] for s in names])) for t in tests}
        draw(ax, rates)
        ax.set_title(title)
        summary[title] = rates
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    run.finish(figure, summary)
