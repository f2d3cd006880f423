"""Long pairs of samples that differ, and the rows that a test of one look needs on them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import isotonic_regression

import swjax
from experiments.problems import generate

TIMES, REFERENCE_ROWS, ALPHA = 12, 500, 0.05
CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "one feature + 0.4": lambda y: y + 0.4 * np.eye(10)[0],
    "all features + 0.13": lambda y: y + 0.13,
    "one feature × 1.4": lambda y: y * (1 + 0.4 * np.eye(10)[0]),
    "one pair correlated 0.4": lambda y: np.c_[y[:, :2] @ [0.84**0.5, 0.4], y[:, 1:]],
}


class Stream(NamedTuple):
    """Reference rows of x's law, all the rows that may arrive, and how many come in a batch."""

    reference: Any
    x: Any
    y: Any
    batch: int

    @property
    def size(self) -> int:
        return len(self.x) + len(self.y)

    def shuffled(self, rng: Generator) -> "Stream":
        """The same rows in another order, with another choice of x's for the reference."""
        both = _stacked(self.reference, self.x)
        both, y = (_rows(own, rng.permutation(len(own))) for own in (both, self.y))
        reference, x = (_rows(both, own) for own in np.split(range(len(both)), [REFERENCE_ROWS]))
        if hasattr(x, "iloc"):  # A batch may have gaps in numbers only where the reference has.
            whole = reference.select_dtypes("number").dropna(axis=1).columns
            x, y = x.dropna(subset=whole), y.dropna(subset=whole)
        return Stream(reference, x, y, self.batch)

    def between(self, start: int, stop: int) -> tuple[Any, Any]:
        """The rows of each sample among those that arrive from ``start`` to ``stop``."""
        first, last = (round(end * len(self.x) / self.size) for end in (start, stop))
        return self.x[first:last], self.y[start - first : stop - last]

    def batches(self) -> Iterator[tuple[int, Any, Any]]:
        """Each batch, after the number of rows that have arrived with it."""
        for stop in range(self.batch, self.size + 1, self.batch):
            yield stop, *self.between(stop - self.batch, stop)


def _rows(sample: Any, places: np.ndarray) -> Any:
    return sample.iloc[places] if hasattr(sample, "iloc") else sample[places]


def _stacked(first: Any, second: Any) -> Any:
    return pd.concat([first, second]) if hasattr(first, "iloc") else np.concatenate([first, second])


def of_change(name: str, rng: Generator) -> Stream:
    """Normal rows in ten columns, ten a side in each batch."""
    reference, x, y = (rng.normal(size=(rows, 10)) for rows in (REFERENCE_ROWS, 4096, 4096))
    return Stream(reference, x, CHANGES[name](y), 20)


def of_problem(number: int) -> tuple[str, str, Stream | None]:
    """A problem of the design half: its source, its change, and a stream if its rows are free."""
    problem = generate("design", number, TIMES, REFERENCE_ROWS)
    x, y = problem.x, problem.y
    batch = max(10, (len(x) + len(y) - REFERENCE_ROWS) // (20 * TIMES))
    stream = Stream(x[:REFERENCE_ROWS], x[REFERENCE_ROWS:], y, batch)
    return problem.source, problem.change, None if problem.design else stream


def fixed_looks(key: jax.Array, streams: list[Stream]) -> tuple[float, float]:
    """The rows at which ``adaptive_test`` has power 0.5, and its median stop under Bonferroni.

    Its looks double from 32 rows to the stream's end. Either is infinite if it is not reached.
    """
    sizes = 2 ** np.arange(5, int(np.log2(streams[0].size)) + 1)
    level, pvalues = ALPHA / len(sizes), np.zeros((len(sizes), len(streams)))
    for look, size in enumerate(sizes.tolist()):
        for trial, stream in enumerate(streams):
            own, samples = jax.random.fold_in(key, trial), stream.between(0, size)
            pvalues[look, trial] = swjax.adaptive_test(own, *samples, num_permutations=399).pvalue
        if np.mean(pvalues[look] <= level) > 0.75:
            break
    power = isotonic_regression(np.mean(pvalues <= ALPHA, axis=1)).x
    after = np.argmax(power >= 0.5)
    near = slice(max(after - 1, 0), after + 1)
    half = 2 ** np.interp(0.5, power[near], np.log2(sizes[near])) if power[-1] >= 0.5 else np.inf
    return half, np.median(np.where(pvalues <= level, sizes[:, None], np.inf).min(axis=0))
