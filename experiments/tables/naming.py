"""How often a report first names a column that changed, and claims a relation that did not."""

from functools import partial

import jax
import numpy as np
import pandas as pd

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.problems import Half, Problem, as_given, generate_by_shape
from experiments.problems.draw import Draw
from experiments.problems.edits import raise_column
from experiments.problems.laws import draw_law
from experiments.problems.sources import draw_table
from experiments.runner import Run
from swjax.report.findings import findings_of
from swjax.report.reported import flagged_in, read_report

_ROWS, _PERMUTATIONS = 200, 199
_ALONE = "rise", "shift", "scale", "gaps"


def reading_of(key: jax.Array, problem: Problem) -> dict:
    """The first thing named is a flagged column, or else a relation, or else the top row."""
    result = swjax.adaptive_test(key, problem.x, problem.y, num_permutations=_PERMUTATIONS)
    report, pvalues = read_report(result)
    findings, flagged = findings_of(report), flagged_in(report, pvalues)
    named = flagged[:1] if len(flagged) else findings[0].features if findings else report.order[:1]
    return {
        "change": problem.change,
        "rejected": bool(result.reject),
        "named": bool({*map(int, named)} & {*problem.changed}),
        "relation": any(finding.phrase and len({*finding.features}) > 1 for finding in findings),
    }


def one_column(half: Half, number: int) -> Problem:
    """Related columns, of which one is shifted, scaled or loses values, in all rows alike."""
    rng = np.random.default_rng([half == "held out", number, 1])
    while True:
        draw_rows = draw_table if rng.random() < 0.7 else partial(draw_law, dims=(4, 8, 20))
        draw = Draw(rng, draw_rows(rng, half == "held out", 5 * _ROWS), _ROWS, _ROWS, 2 / _ROWS)
        if len(draw.measured):
            break
    (x, y), (column,) = draw.samples(), draw.columns(1, draw.measured)
    change, dose = _ALONE[number % len(_ALONE)], np.exp(rng.uniform(np.log(0.15), np.log(1.5)))
    if change == "gaps":
        y[rng.random(_ROWS) < 0.33 * dose, column] = np.nan
    elif change == "rise":  # on to values that the column has, so that no digit gives it away
        raise_column(draw, y, column, dose)
    else:
        centred = y[:, column] - draw.centre[column]
        y[:, column] += dose * (draw.spread[column] if change == "shift" else centred)
    x, y = as_given(draw.population._replace(is_table=True), x, y)
    return Problem("", draw.population.name, change, x, y, changed=(int(column),))


def shares(key: jax.Array, half: Half, alone: bool, count: int) -> dict:
    """Among the problems that are rejected. Those in which every column changed are left out."""
    if alone:
        problems = [one_column(half, number) for number in range(count)]
    else:
        problems = [
            own
            for own in generate_by_shape(half, count)
            if 0 < len(own.changed) < own.x.shape[1] and len(own.x) + len(own.y) <= 1000
        ]
    found = pd.DataFrame(
        reading_of(jax.random.fold_in(key, number), own) for number, own in enumerate(problems)
    ).query("rejected")
    measures = ["named", "relation"] if alone else ["named"]
    by_change = found.groupby("change")[measures].mean().round(2).to_dict("index")
    return {"rejected": len(found), **found[measures].mean().to_dict(), "by change": by_change}


def main(run: Run) -> None:
    generated, alone = run.choose((1000, 480), quick=(4, 2))
    summary = {
        "generated": run.cell(shares, half="held out", alone=False, count=generated),
        "one column": run.cell(shares, half="held out", alone=True, count=alone),
    }
    figures = {name: own["named"] for name, own in summary.items()}
    run.finish(draw_figures(figures | {"relation": summary["one column"]["relation"]}), summary)
