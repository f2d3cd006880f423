"""Simulated studies, each a `study(rng, shift, dim, units) -> (x, y, design)`.

Every feature has unit noise, and `shift` moves the first feature of y.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import jax
import numpy as np

import swjax
from swjax import Design

Study: TypeAlias = tuple[np.ndarray, np.ndarray, Design]
PERMUTATIONS = 199
TESTS: dict[str, Callable] = {
    name: partial(getattr(swjax, name), num_permutations=PERMUTATIONS)
    for name in ("sw_test", "adaptive_test")
}


def trials_of(key: jax.Array, count: int) -> list[tuple[jax.Array, np.random.Generator]]:
    """A key for the test and a generator for the data, for each trial."""
    seed = np.asarray(jax.random.key_data(key)).tolist()
    keys = jax.random.split(key, count)
    return [(own, np.random.default_rng([*seed, trial])) for trial, own in enumerate(keys)]


def _rows(
    rng: np.random.Generator, groups: tuple, spread: float, shift: float, dim: int
) -> tuple[np.ndarray, np.ndarray]:
    effects = spread * rng.normal(size=(np.concatenate(groups).max() + 1, dim))
    x, y = (effects[ids] + rng.normal(size=(len(ids), dim)) for ids in groups)
    y[:, 0] += shift
    return x, y


def paired(rng: np.random.Generator, shift: float, dim: int, units: int = 30) -> Study:
    """Subjects differ by three times the noise."""
    return *_rows(rng, (np.arange(units),) * 2, 3, shift, dim), Design(paired=True)


def strata(rng: np.random.Generator, shift: float, dim: int, units: int = 6) -> Study:
    """Sites of ten rows differ by twice the noise. Half have seven rows in x, and half three."""
    in_x = np.where(np.arange(units) % 2, 3, 7)
    sites = np.repeat(np.arange(units), in_x), np.repeat(np.arange(units), 10 - in_x)
    return *_rows(rng, sites, 2, shift, dim), Design(strata=sites)


def _litters(rng: np.random.Generator, units: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = (
        np.repeat(ids, rng.integers(2, 9, len(ids))) for ids in np.split(np.arange(units), 2)
    )
    return first, second


def clusters(rng: np.random.Generator, shift: float, dim: int, units: int = 20) -> Study:
    """Litters of two to eight rows differ by 0.7 times the noise."""
    litters = _litters(rng, units)
    return *_rows(rng, litters, 0.7, shift, dim), Design(clusters=litters)


def clusters_in_strata(rng: np.random.Generator, shift: float, dim: int, units: int = 20) -> Study:
    """The same litters, two of each sample to a site. Sites differ by twice the noise."""
    litters = _litters(rng, units)
    sites = tuple(ids % (units // 2) // 2 for ids in litters)
    effects = 2 * rng.normal(size=(units, dim))
    x, y = (
        rows + effects[at]
        for rows, at in zip(_rows(rng, litters, 0.7, shift, dim), sites, strict=True)
    )
    return x, y, Design(strata=sites, clusters=litters)


def unlike_clusters(rng: np.random.Generator, shift: float, dim: int, units: int = 60) -> Study:
    """Litters of two rows against a fifth as many of eight, which differ by 0.7 times the noise."""
    small = 5 * units // 6
    litters = np.repeat(np.arange(small), 2), np.repeat(np.arange(small, units), 8)
    return *_rows(rng, litters, 0.7, shift, dim), Design(clusters=litters)


def resampled(rng: np.random.Generator, shift: float, dim: int, units: int = 100) -> Study:
    """Independent rows against an importance resample, whose ancestors are its clusters."""
    x, proposal = rng.normal(size=(2, units, dim))
    x[:, -1] += 0.5
    proposal[:, 0] += shift
    weights = np.exp(0.5 * proposal[:, -1])
    ancestors = rng.choice(units, units, p=weights / weights.sum())
    return x, proposal[ancestors], Design(clusters=(np.arange(units), units + ancestors))


def crossover(rng: np.random.Generator, shift: float, dim: int, units: int = 4) -> Study:
    """Sites of twenty rows, in half of which the shift points the other way."""
    sites = (np.repeat(np.arange(units), 10),) * 2
    x, y = _rows(rng, sites, 2, 0, dim)
    y[:, 0] += shift * (-1) ** sites[1]
    return x, y, Design(strata=sites)


def where(rng: np.random.Generator, shift: float, dim: int, units: int = 40) -> Study:
    """Ragged samples in arrays of one size. A tenth of x and half of y are padding, set to 0."""
    masks = tuple(rng.random((2, units)) > np.array([[0.1], [0.5]]))
    x, y = _rows(rng, (np.arange(units),) * 2, 0, shift, dim)
    return x * masks[0][:, None], y * masks[1][:, None], Design(where=masks)
