"""Level and power under each exact design, beside the free test on the same data."""

import jax
import numpy as np

from experiments.benchmarks.race import draw_figures
from experiments.designs import studies
from experiments.runner import Run

DIM = 3
SHIFTS = {
    "paired": 1.0,
    "strata": 1.0,
    "crossover": 1.0,
    "clusters": 1.3,
    "clusters_in_strata": 1.3,
    "unlike_clusters": 1.3,
    "resampled": 1.0,
    "where": 1.0,
}


def rates(key: jax.Array, test: str, names: list[str], null_trials: int, trials: int) -> dict:
    found = {}
    for name in names:
        for measure, shift, count in ("level", 0.0, null_trials), ("power", SHIFTS[name], trials):
            rejects = []
            for test_key, rng in studies.trials_of(key, count):
                x, y, design = getattr(studies, name)(rng, shift, DIM)
                results = (studies.TESTS[test](test_key, x, y, design=d) for d in (design, None))
                rejects.append([bool(result.reject) for result in results])
            found[f"{name}, {measure}"] = dict(
                zip(("design", "free"), np.mean(rejects, axis=0), strict=True)
            )
    return found


def main(run: Run) -> None:
    names, null_trials, trials = run.choose((list(SHIFTS), 500, 200), quick=(["clusters"], 1, 1))
    settings = {"names": names, "null_trials": null_trials, "trials": trials}
    tests = run.choose(list(studies.TESTS), quick=["sw_test"])
    summary = {test: run.cell(rates, test=test, **settings) for test in tests}
    levels = {
        f"{t}, {name}": summary[t][f"{name}, level"]["design"] for t in tests for name in names
    }
    run.finish(draw_figures(levels), summary)
