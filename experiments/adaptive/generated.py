"""Power on the held-out half of the generated problems, beside three tests that people use."""

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.adaptive.table_peers import TESTS, rejections
from experiments.problems import generate_by_shape
from experiments.runner import Run

_MARKS = {"adaptive": "C3o", "each column": "C4v", "boosted trees": "C1^", "MMD-FUSE": "C0D"}


def outcomes(key: jax.Array, test: str, count: int) -> dict[str, list]:
    problems = generate_by_shape("held out", count)
    sizes = [(len(p.x) + len(p.y), p.x.shape[1]) for p in problems]
    return {
        "source": [problem.source for problem in problems],
        "change": [problem.change.replace("_", " ") for problem in problems],
        "rows": [rows for rows, _ in sizes],
        "columns": [columns for _, columns in sizes],
        "rejected": rejections(key, test, ((p.x, p.y, p.design) for p in problems)),
    }


def main(run: Run) -> None:
    count = run.choose(1000, quick=2, full=10_000)
    found = {test: run.cell(outcomes, test=test, count=count) for test in TESTS}
    table = pd.DataFrame(found["adaptive"] | {test: found[test]["rejected"] for test in TESTS})
    table["columns"] = pd.cut(table["columns"], [0, 3, 30, 200, np.inf]).astype(str)

    def means(problems: pd.DataFrame) -> dict[str, float]:
        return problems[TESTS].mean().round(3).to_dict() | {"problems": len(problems)}

    # Sources, changes and widths are compared on the problems that every test can take.
    common = table.dropna()
    summary = {"all": means(common), "with a design": means(table[table.source == "design"])}
    for field, problems in (
        ("source", common),
        ("columns", common),
        ("rows", table[table.source != "design"]),
    ):
        summary |= {f"{field}: {name}": means(own) for name, own in problems.groupby(field)}

    by_change = common.groupby("change")[TESTS].mean().sort_values("adaptive")
    by_change = by_change[common.change.value_counts().reindex(by_change.index) >= 15]
    by_change.loc["mean of all"] = common[TESTS].mean()
    figure = Figure(figsize=(7.5, 6.5), layout="constrained")
    ax = figure.subplots()
    for test, mark in _MARKS.items():
        ax.plot(
            by_change[test],
            by_change.index,
            mark,
            label=test,
            markersize=8 if test == "adaptive" else 5,
        )
    ax.axhline(len(by_change) - 1.5, color="0.2", linewidth=0.8)
    ax.set(
        xlim=(0, 1),
        xlabel="power at α = 0.05",
        title="Generated problems that the weights never saw",
    )
    ax.grid(axis="y", color="0.92")
    ax.legend(loc="lower right")
    run.finish(figure, summary | {"by change": by_change.round(2).to_dict("index")})
