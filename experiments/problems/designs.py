"""Make two samples' rows depend on each other, and give the design that says how."""

import numpy as np
from numpy.random import Generator

from experiments.problems.draw import Draw, Samples
from swjax import Design

_SITES = 5


def _effects(rng: Generator, x: np.ndarray, count: int, size: float) -> np.ndarray:
    return size * rng.normal(size=(count, x.shape[1])) * np.ptp(np.quantile(x, [0.3, 0.7], 0), 0)


def _sites(count: int) -> np.ndarray:
    return np.arange(count) % _SITES


def pairs(rng: Generator, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, Design]:
    subjects = _effects(rng, x, len(x), rng.uniform(0.3, 3))
    return x + subjects, y + subjects, Design(paired=True)


def strata(rng: Generator, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, Design]:
    effects, sites = _effects(rng, x, _SITES, rng.uniform(0.3, 3)), (_sites(len(x)), _sites(len(y)))
    return x + effects[sites[0]], y + effects[sites[1]], Design(strata=sites)


def clusters(rng: Generator, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, Design]:
    litters = np.arange(len(x) + len(y)) // 5
    rows = np.vstack([x, y]) + _effects(rng, x, len(litters), rng.uniform(0.1, 0.4))[litters]
    return rows[: len(x)], rows[len(x) :], Design(clusters=tuple(np.split(litters, [len(x)])))


def crossover(draw: Draw) -> Samples | None:
    """One column shifts or spreads, in a direction that depends on the site."""
    if not draw.population.smooth:
        return None
    (x, y), (column,) = draw.samples(), draw.columns(1)
    doses = 1.9 * draw.dose * draw.rng.normal(size=_SITES)[_sites(draw.m)]
    if draw.rng.random() < 0.75:
        y[:, column] += doses * draw.spread[column]
    else:
        y[:, column] = draw.centre[column] + (y[:, column] - draw.centre[column]) * np.exp(doses)
    return x, y


DESIGNS = {"pairs": pairs, "strata": strata, "clusters": clusters}
