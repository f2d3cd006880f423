"""How often the report's 95% interval for a difference of means holds the true one."""

from collections.abc import Callable

import jax
import numpy as np
from numpy.random import Generator

from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.smooth.laws import host_generator
from swjax import Design
from swjax.permutation.plan import plan_samples
from swjax.report import describe

Study = tuple[np.ndarray, np.ndarray, Design | None, float]
"""x and y, with a column for each trial, their design, and the true difference."""
_TRIALS_IN_CALL = 100


def gaussian(rng: Generator, n: int, m: int, spread: float = 1) -> Study:
    x, y = (rng.normal(size=(size, _TRIALS_IN_CALL)) for size in (n, m))
    return x, spread * y + 0.5, None, 0.5


def rates(rng: Generator, n: int, m: int, first: float, second: float) -> Study:
    x, y = rng.random((n, _TRIALS_IN_CALL)) < first, rng.random((m, _TRIALS_IN_CALL)) < second
    return x, y, None, second - first


def revenue(rng: Generator, n: int, m: int, buyers: float, sigma: float) -> Study:
    x, y = (
        (rng.random((size, _TRIALS_IN_CALL)) < buyers)
        * rng.lognormal(0, sigma, (size, _TRIALS_IN_CALL))
        for size in (n, m)
    )
    return x, 1.17 * y, None, 0.17 * buyers * np.exp(sigma**2 / 2)


def clusters(rng: Generator, unevenness: float, skewed: bool = False) -> Study:
    """Seven a side, whose effects are as large as the rows' own noise."""
    sizes = np.ceil(12 * rng.lognormal(0, unevenness, 14)).astype(int)
    ids, shape = np.repeat(np.arange(14), sizes), (14, _TRIALS_IN_CALL)
    effects = rng.exponential(size=shape) if skewed else rng.normal(size=shape)
    rows = effects[ids] + rng.normal(size=(len(ids), _TRIALS_IN_CALL))
    return rows[ids < 7], rows[ids >= 7] + 1, Design(clusters=(ids[ids < 7], ids[ids >= 7])), 1


def pairs(rng: Generator, n: int, binary: bool = False) -> Study:
    subjects, *noise = rng.normal(size=(3, n, _TRIALS_IN_CALL))
    x, y = (3 * subjects + own for own in noise)
    if binary:
        return x > 2, y > 2, Design(paired=True), 0
    return x, y + 1, Design(paired=True), 1


def strata(rng: Generator, count: int, n: int) -> Study:
    """Strata that lie far apart, and that the samples fill in opposite proportions."""
    odds = np.geomspace(1, 6, count)
    ids = [rng.choice(count, n, p=own / own.sum()) for own in (odds, odds[::-1])]
    x, y = (10 * own[:, None] + rng.normal(size=(n, _TRIALS_IN_CALL)) for own in ids)
    return x, y - 1, Design(strata=ids), -1


def rates_in_strata(rng: Generator, first: list[int], second: list[int], rate: float) -> Study:
    ids = [np.repeat(np.arange(len(counts)), counts) for counts in (first, second)]
    x, y = (rng.random((len(own), _TRIALS_IN_CALL)) < rate for own in ids)
    return x, y, Design(strata=ids), 0


STUDIES: dict[str, Callable[[Generator], Study]] = {
    "Gaussian, 5 a side": lambda rng: gaussian(rng, 5, 5),
    "Gaussian, 200 vs 10 three times as wide": lambda rng: gaussian(rng, 200, 10, 3),
    "Gaussian, 200 a side": lambda rng: gaussian(rng, 200, 200),
    "rates 0.3 and 0.5, 20 a side": lambda rng: rates(rng, 20, 20, 0.3, 0.5),
    "rates 0.01 and 0.03, 100 a side": lambda rng: rates(rng, 100, 100, 0.01, 0.03),
    "rates 0.02, 2,000 vs 100": lambda rng: rates(rng, 2000, 100, 0.02, 0.02),
    "7 equal clusters a side": lambda rng: clusters(rng, 0),
    "7 unequal clusters a side": lambda rng: clusters(rng, 0.8),
    "7 unequal clusters with skewed effects": lambda rng: clusters(rng, 0.8, skewed=True),
    "10 pairs": lambda rng: pairs(rng, 10),
    "50 pairs of rates": lambda rng: pairs(rng, 50, binary=True),
    "rates 0.03, in strata of 500 vs 30 and 30 vs 500": lambda rng: rates_in_strata(
        rng, [500, 30], [30, 500], 0.03
    ),
    "rates 0.04, in 40 sets of 4 vs 1": lambda rng: rates_in_strata(rng, [4] * 40, [1] * 40, 0.04),
    "3 strata, 40 rows a side": lambda rng: strata(rng, 3, 40),
    "30 strata, 60 rows a side": lambda rng: strata(rng, 30, 60),
    "revenue, 5% buy, σ = 1.5, 20,000 a side": lambda rng: revenue(rng, 20_000, 20_000, 0.05, 1.5),
    "revenue, 2% buy, σ = 2, 10,000 a side": lambda rng: revenue(rng, 10_000, 10_000, 0.02, 2),
    "revenue, 5% buy, σ = 1.5, 18,000 vs 2,000": lambda rng: revenue(rng, 18_000, 2000, 0.05, 1.5),
    "revenue, 5% buy, σ = 1.5, 2,000 vs 100": lambda rng: revenue(rng, 2000, 100, 0.05, 1.5),
    "lognormal, σ = 1, 300 vs 20": lambda rng: revenue(rng, 300, 20, 1, 1),
}


def coverage(key: jax.Array, name: str, trials: int) -> float:
    """The interval does not depend on the p-values, so this makes the report without a test."""
    rng, covered = host_generator(key), []
    for _ in range(-(-trials // _TRIALS_IN_CALL)):
        x, y, design, truth = STUDIES[name](rng)
        tables = (dict(enumerate(rows.T)) for rows in (x, y))
        plan = plan_samples(key, next(tables), next(tables), design, "features", tables=True)
        _, low, high, _ = describe(plan, *np.ones((2, _TRIALS_IN_CALL))).differences
        covered.append((low <= truth) & (truth <= high))
    return float(np.mean(covered))


def main(run: Run) -> None:
    names, trials = run.choose((list(STUDIES), 2000), quick=(list(STUDIES)[:1], 1))
    summary = {name: run.cell(coverage, name=name, trials=trials) for name in names}
    run.finish(draw_figures(summary), summary)
