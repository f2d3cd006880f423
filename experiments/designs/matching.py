"""The adaptive test under pairs and strata, beside a paired t-test and a blocked ANOVA."""

import jax
import numpy as np
import scipy.stats

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.designs import studies
from experiments.runner import Run


def classical_pvalue(x: np.ndarray, y: np.ndarray, design: swjax.Design) -> float:
    """The smallest over the features, with Bonferroni's correction."""
    if design.paired:
        return x.shape[1] * scipy.stats.ttest_rel(x, y).pvalue.min()
    rows, sites = np.concatenate([x, y]), np.concatenate(design.strata)
    blocks = np.equal.outer(sites, np.unique(sites)) * 1.0
    full = np.column_stack([blocks, np.arange(len(rows)) < len(x)])
    without, residual = (np.linalg.lstsq(model, rows)[1] for model in (blocks, full))
    freedom = len(rows) - full.shape[1]
    return x.shape[1] * scipy.stats.f.sf((without / residual - 1) * freedom, 1, freedom).min()


def power(key: jax.Array, study: str, dim: int, shift: float, shifted: int, trials: int) -> dict:
    rejects = []
    for test_key, rng in studies.trials_of(key, trials):
        x, y, design = getattr(studies, study)(rng, 0.0, dim)
        y[:, :shifted] += shift
        results = (swjax.adaptive_test(test_key, x, y, design=d) for d in (design, None))
        rejects.append([*(bool(r.reject) for r in results), classical_pvalue(x, y, design) <= 0.05])
    return dict(
        zip(("adaptive", "adaptive, free", "classical"), np.mean(rejects, axis=0), strict=True)
    )


def main(run: Run) -> None:
    # The features, the shift, and how many features have it.
    cases, trials = run.choose(
        ([(1, 0.7, 1), (10, 1.0, 1), (10, 0.35, 10)], 300), quick=([(1, 0.7, 1)], 1)
    )
    summary = {
        f"{study}, {shifted} of {dim} features + {shift}": run.cell(
            power, study=study, dim=dim, shift=shift, shifted=shifted, trials=trials
        )
        for study in ("paired", "strata")
        for dim, shift, shifted in cases
    }
    gaps = {name: rates["adaptive"] - rates["classical"] for name, rates in summary.items()}
    run.finish(draw_figures(gaps), summary)
