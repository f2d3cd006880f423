"""The power of compare beside hyppo's k-sample tests, and the error rate of its pairs."""

import warnings
from collections.abc import Callable

import jax
import numpy as np

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys

GROUPS, ROWS, DIM = 4, 50, 10
BY, FIRST = np.repeat(np.arange(GROUPS), ROWS), (np.arange(GROUPS) == 0)[:, None, None]
# Each changes (groups, rows, features) standard normals.
CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda z: z,
    "one group shifts": lambda z: z + 0.2 * FIRST,
    "every group shifts": lambda z: z + 0.45 * np.eye(GROUPS, DIM)[:, None],
    "one group widens": lambda z: z * (1 + 0.16 * FIRST),
    "one group correlates": lambda z: (
        np.where(FIRST, 0.8 * z + 0.6 * z[..., :1], z)
        / np.where(FIRST & (np.arange(DIM) == 0), 1.4, 1)
    ),
    "a shift in small units": lambda z: (
        (z + 0.8 * FIRST * np.eye(DIM)[0]) * np.logspace(-2, 2, DIM)
    ),
}


def rate(key: jax.Array, change: str, test: str, trials: int) -> float:
    """hyppo's Dcorr and Hsic use their default chi-squared approximation."""
    rng, pvalues = host_generator(key), []
    for trial_key in trial_keys(key, trials):
        groups = CHANGES[change](rng.normal(size=(GROUPS, ROWS, DIM)))
        if test == "compare":
            pvalues.append(swjax.compare(trial_key, groups.reshape(-1, DIM), BY).pvalue)
            continue
        from hyppo.ksample import KSample  # only the `peers` extra has it

        with warnings.catch_warnings(action="ignore"):
            pvalues.append(KSample(test).test(*groups).pvalue)
    return float(np.mean(np.array(pvalues) <= 0.05))


def pair_errors(key: jax.Array, trials: int) -> dict[str, float]:
    """One group is far off, so the overall test shields no pair of the others."""
    rng, found = host_generator(key), []
    for trial_key in trial_keys(key, trials):
        rows = rng.normal(size=(len(BY), DIM)) + 0.5 * (BY == 0)[:, None]
        pairs = swjax.compare(trial_key, rows, BY).pair_pvalues
        flagged = [[p <= 0.05 for pair, p in pairs.items() if (0 in pair) == k] for k in (0, 1)]
        found.append([float(any(flagged[0])), float(np.mean(flagged[1]))])
    return dict(
        zip(
            ("any equal pair flagged", "unequal pairs flagged"), np.mean(found, axis=0), strict=True
        )
    )


def main(run: Run) -> None:
    tests, trials = run.choose((["compare", "Dcorr", "Hsic"], 100), quick=(["compare"], 1))
    rates = {
        f"{change}, {test}": run.cell(rate, change=change, test=test, trials=trials)
        for change in CHANGES
        for test in tests
    }
    rates |= run.cell(pair_errors, trials=run.choose(400, quick=1))
    run.finish(draw_figures(rates), rates)
