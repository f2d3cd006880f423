"""The rows that a change works on, and the dose that it gets."""

from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri
from scipy.stats import rankdata

from experiments.problems.sources import Population

Samples = tuple[np.ndarray, np.ndarray]


class Draw:
    """A population, of which the first n rows are x and the next m are y before any change.

    Attributes:
        dose: A shift of this many deviations has a z-score from 1.1 to 3.5, if the variance of a
            difference of means is ``noise``. Each change multiplies it by a constant that puts the
            best tests' power far from both 0 and 1.
        chosen: The columns that a change has asked for.
    """

    def __init__(
        self, rng: Generator, population: Population, n: int, m: int, noise: float
    ) -> None:
        self.rng, self.population, self.n, self.m = rng, population, n, m
        self.values, self.dim = population.values, population.values.shape[1]
        self.chosen: list[int] = []
        self.dose = np.exp(rng.uniform(np.log(1.1), np.log(3.5))) * noise**0.5

    def samples(self) -> Samples:
        return self.values[: self.n].copy(), self.values[self.n : self.n + self.m].copy()

    def columns(self, count: int, among: np.ndarray | None = None) -> np.ndarray:
        self.chosen += [
            *(own := self.rng.permutation(self.varying if among is None else among)[:count])
        ]
        return own

    @cached_property
    def varying(self) -> np.ndarray:
        return np.flatnonzero(self._distinct > 1)

    @cached_property
    def measured(self) -> np.ndarray:
        """The columns of numbers with many values."""
        return np.flatnonzero((self._distinct > 10) & ~self.population.categorical)

    @cached_property
    def _distinct(self) -> np.ndarray:
        return 1 + (np.diff(np.sort(self.values[:2000], axis=0), axis=0) > 0).sum(axis=0)

    @cached_property
    def scores(self) -> np.ndarray:
        """Every column as standardised normal scores. A category's levels come in random order."""
        values = self.values.copy()
        for column in np.flatnonzero(self.population.categorical):
            codes = np.nan_to_num(values[:, column], nan=-1).astype(int)
            values[:, column] = self.rng.normal(size=codes.max() + 2)[codes]
        ranks = rankdata(values, axis=0, nan_policy="omit" if np.isnan(values).any() else "raise")
        return standardised(np.nan_to_num(ndtri(ranks / ((ranks > 0).sum(axis=0) + 1))))

    @cached_property
    def points(self) -> np.ndarray:
        """The rows where distances between them make sense, at a typical spread of 1."""
        return (
            self.scores if self.population.is_table else (self.values - self.centre) / self.spread
        )

    @cached_property
    def centre(self) -> np.ndarray:
        return np.nanmedian(self.values, axis=0)

    @cached_property
    def spread(self) -> np.ndarray:
        """Each column's deviation, without its farthest rows. A constant one gets the mean."""
        spread = np.nanstd(self.values.clip(*np.nanquantile(self.values, [0.05, 0.95], 0)), axis=0)
        return 1.1 * np.where(spread > 0, spread, spread.mean() + (not spread.any()))

    def squared_distances(self, row: int) -> np.ndarray:
        return np.sum((self.points - self.points[row]) ** 2, axis=1)

    def some_rows(self, share: float) -> np.ndarray:
        return np.flatnonzero(self.rng.random(self.m) < share)


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
