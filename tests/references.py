"""Independent answers, in float64, for the tests to compare with."""

import contextlib
import itertools

import jax
import numpy as np
import ot

from swjax.permutation.plan import plan_samples
from swjax.report.describe import describe


def sliced_cost(x, y, directions, p):
    x, y = (np.reshape(np.asarray(rows, float), (len(rows), -1)) for rows in (x, y))
    directions = np.asarray(directions, float)
    return np.mean(ot.wasserstein_1d(x @ directions.T, y @ directions.T, p=p))


def every_split(statistic, x, y):
    """The statistic on each split of the pooled rows, the observed one first."""
    pooled = np.concatenate([x, y]).astype(float)
    splits = itertools.combinations(range(len(pooled)), len(x))
    return np.array([statistic(pooled[list(s)], np.delete(pooled, s, axis=0)) for s in splits])


def exact_pvalue(statistics):
    return np.mean(statistics >= statistics[0] * (1 - 1e-9) - 1e-14)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_level(rejects, alpha=0.05, exact=False):
    """Within three standard errors: of alpha if the level is exact, or else of at most alpha."""
    rate, error = np.mean(rejects), np.sqrt(alpha * (1 - alpha) / np.size(rejects))
    assert rate <= alpha + 3 * error
    assert not exact or rate >= alpha - 3 * error


def splits_of_design(n, m, strata=None, clusters=None):
    """Every labelling that moves whole clusters and keeps each stratum's count of them in x."""
    observed = np.arange(n + m) < n
    strata = np.zeros(n + m) if strata is None else np.concatenate(strata)
    clusters = np.arange(n + m) if clusters is None else np.concatenate(clusters)
    choices = [
        itertools.combinations(set(clusters[inside]), len(set(clusters[inside & observed])))
        for inside in (strata == stratum for stratum in set(strata))
    ]
    return np.array([np.isin(clusters, sum(c, ())) for c in itertools.product(*choices)])


@contextlib.contextmanager
def compilations():
    """A list that gains an entry for each program that XLA compiles."""
    found, listening = [], [True]

    def listen(event, seconds, **details):
        if listening and event.endswith("backend_compile_duration"):
            found.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield found
    finally:
        listening.clear()


def report_of(x, y, design=None):
    """The report on two samples, without a test."""
    plan = plan_samples(jax.random.key(0), x, y, design, "features", tables=True)
    return describe(plan, *np.ones((2, len(plan.features.kinds))))
