"""The adaptive test's power beside eight other tests, on two suites and held-out alternatives."""

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import swjax
from experiments.adaptive.peers import PEERS, Test, forest_test
from experiments.adaptive.scenarios import GROUPS, SCENARIOS
from experiments.runner import Run

MEAN = "mean of all"
# The peers whose cost is quadratic, or has a large factor, sit out the largest alternative.
LINEAR, LARGEST = ("adaptive", "KS", "forest"), "slow_airline"
MARKS: dict[str, dict] = {
    "adaptive": {"color": "C3", "marker": "o", "s": 60, "zorder": 3},
    "KS": {"color": "C4", "marker": "v", "s": 24},
    "forest": {"color": "C1", "marker": "^", "s": 28},
    "FUSE": {"color": "C9", "marker": "D", "s": 22},
    "FUSE, standardised": {"color": "C0", "marker": "D", "s": 22},
    "sw_test": {"color": "C2", "marker": "s", "s": 24},
    "MMD linear": {"color": "0.6", "marker": "|"},
    "MMD Gaussian": {"color": "0.6", "marker": "+"},
    "MMD Laplace": {"color": "0.6", "marker": "x", "s": 22},
}


def adaptive(key: jax.Array, x: np.ndarray, y: np.ndarray) -> float:
    return float(swjax.adaptive_test(key, x, y).pvalue)


def rate(key: jax.Array, scenario: str, test: str, trials: int) -> float:
    """Every test runs at its own defaults, and trial i has the same data for each."""
    rng, sample = np.random.default_rng(jax.random.key_data(key).tolist()), SCENARIOS[scenario]
    tests: dict[str, Test] = {"adaptive": adaptive, **PEERS}
    if test == "forest":
        tests[test] = forest_test(map(sample, rng.spawn(max(trials // 2, 2))))
    pvalues = [tests[test](trial_key, *sample(rng)) for trial_key in jax.random.split(key, trials)]
    return float(np.mean(np.array(pvalues) <= 0.05))


def draw(ax: Axes, rates: dict[str, dict[str, float]]) -> None:
    """One row for each scenario, from the adaptive test's largest lead to its largest loss."""
    rows = [*sorted((name for name in rates if name != MEAN), key=lambda s: -lead(rates[s])), MEAN]
    for test in rates[MEAN]:
        powers = [rates[name].get(test, np.nan) for name in rows]
        ax.scatter(powers, rows, label=test, **MARKS[test])
    ax.axhline(len(rows) - 1.5, color="0.2", linewidth=0.8)
    ax.set(xlim=(0, 1.02), xlabel="power at α = 0.05")
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    ax.invert_yaxis()


def lead(rates: dict[str, float]) -> float:
    return rates["adaptive"] - max(r for test, r in rates.items() if test != "adaptive")


def main(run: Run) -> None:
    tests = dict.fromkeys(MARKS, 60) | {"adaptive": 200}
    tests = run.choose(tests, quick=dict.fromkeys((*LINEAR, "FUSE, standardised"), 2))
    groups = run.choose(
        {title: list(group) for title, group in GROUPS.items()}, quick={"Quick": ["loose_mass"]}
    )
    figure, summary = Figure(figsize=(13, 5.2), layout="constrained"), {}
    for ax, (title, names) in zip(figure.subplots(1, 3), groups.items(), strict=False):
        rates = {
            name: {
                test: run.cell(rate, scenario=name, test=test, trials=count)
                for test, count in tests.items()
                if test in LINEAR or name != LARGEST
            }
            for name in names
        }
        # The best of eight short runs flatters the peers, so each that leads gets the longer one.
        for name, row in rates.items():
            for test in [test for test in row if row[test] > row["adaptive"]]:
                row[test] = run.cell(rate, scenario=name, test=test, trials=tests["adaptive"])
        shared = [rates[name] for name in names if name != LARGEST]
        rates[MEAN] = {test: float(np.mean([row[test] for row in shared])) for test in tests}
        draw(ax, rates)
        ax.set_title(title)
        summary[title] = rates
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=9)
    run.finish(figure, summary)
