"""separability beside the best possible AUC, and beside boosted trees on real tables."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import swjax
from experiments.adaptive.tables import table
from experiments.benchmarks.race import draw_figures
from experiments.effects.interval import crossover
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys

# A table, the column that tells the samples apart and is then dropped, and which rows are x.
TASKS: dict[str, tuple[str, str, Callable[[pd.Series], Any]]] = {
    "diamonds of ideal cut": ("diamonds", "cut", lambda cut: cut == 4),
    "diamonds of good colour": ("diamonds", "color", lambda colour: colour < 3),
    "flights of one airline": ("flights", "united", lambda united: united == 1),
    "flights in summer": ("flights", "month", lambda month: month.between(6, 8)),
    "people in good health": ("randhie", "hlthg", lambda good: good == 1),
    "marriages with affairs": ("fair", "affairs", lambda affairs: affairs > 0),
    "weather before noon": ("weather", "hour", lambda hour: hour < 12),
    "housing before 2008": ("txhousing", "date", lambda date: date < 2008),
}


def gaussian(key: jax.Array, n: int, dim: int, shift: float, trials: int) -> dict[str, float]:
    rng, best = host_generator(key, n, dim), ndtr(shift / 2**0.5)
    pairs = rng.normal(size=(trials, 2, n, dim))
    estimate, low, high = np.transpose(
        [
            swjax.separability(trial_key, x, y + shift / dim**0.5)
            for trial_key, (x, y) in zip(trial_keys(key, trials), pairs, strict=True)
        ]
    )
    found = {"AUC": estimate.mean(), "best": best, "low end over the best": np.mean(low > best)}
    return found | {"width": np.mean(high - low)}


def stratified(key: jax.Array, strata: int, shift: float, trials: int) -> dict[str, float]:
    rng, found = host_generator(key, strata), []
    for trial_key in trial_keys(key, trials):
        x, y, design = crossover(rng, strata, shift)
        found.append(swjax.separability(trial_key, x, y, design=design))
    estimate, low, _ = np.transpose(found)
    return {"AUC": estimate.mean(), "low end over the best": np.mean(low > ndtr(shift / 2**0.5))}


def real(key: jax.Array, task: str, n: int, trials: int) -> dict[str, float]:
    """Both are scored over eight folds."""
    (name, column, select), rng, found = TASKS[task], host_generator(key), []
    in_x = np.asarray(select(table(name)[column]))
    rows = table(name).drop(columns=[column, *["year"] * (column == "date")]).to_numpy()
    for trial_key in trial_keys(key, trials):
        x, y = (rng.choice(rows[own], n, replace=False) for own in (in_x, ~in_x))
        trees = cross_val_score(
            HistGradientBoostingClassifier(), np.vstack([x, y]), np.arange(2 * n) < n,
            scoring="roc_auc", cv=StratifiedKFold(8),
        )  # fmt: skip
        found.append([swjax.separability(trial_key, x, y).estimate, trees.mean()])
    return dict(zip(("AUC", "trees"), np.mean(found, axis=0), strict=True))


def main(run: Run) -> None:
    settings: list[tuple] = [(20, 5, 0, 400), (200, 20, 0, 100), (1000, 5, 0, 20)]
    settings += [(1000, dim, shift, 5) for dim in (1, 10, 50) for shift in (0.5, 1, 2)]
    rows = {
        f"n = {n}, d = {dim}, shift {shift}": run.cell(
            gaussian, n=n, dim=dim, shift=shift, trials=trials
        )
        for n, dim, shift, trials in run.choose(settings, quick=[(20, 2, 1, 1)])
    }
    for strata in run.choose([2, 20, 100], quick=[]):
        for shift, trials in (0, 100), (1, 20):
            rows[f"{strata} strata, shift {shift}"] = run.cell(
                stratified, strata=strata, shift=shift, trials=trials
            )
    for task in run.choose(list(TASKS), quick=[]):
        rows[task] = run.cell(real, task=task, n=1000, trials=2)
    run.finish(draw_figures({name: row["AUC"] for name, row in rows.items()}), rows)
