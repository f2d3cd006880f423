"""The gate and the edge of a cost or a distance between two weighted samples."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.edge import nan_unless, on_host
from swjax.core.numerics import Array, default_float
from swjax.core.powers import absolute_power, times_power_of_two
from swjax.core.tracing import is_eager, is_traced
from swjax.inputs import (
    Data,
    Sample,
    pad_rows,
    read_samples,
    read_weights,
    require_finite,
    require_same_order,
    size_class,
)
from swjax.inputs.pair import offset_between
from swjax.inputs.samples import narrowed
from swjax.wasserstein.matching import match_uniform
from swjax.wasserstein.means import power_mean
from swjax.wasserstein.slicing import (
    Problem,
    moves_between,
    sliced_distance,
    sliced_distance_on_host,
)

# Rows within this many doublings of 1 keep their unit. A gradient passes through the unit and
# back, so it must stay well inside the range of float32.
_HEADROOM = 80
# A distance within this many machine epsilons of the rows' size is found again in float64.
_ROUNDINGS = 2000
# NumPy sorts rows shorter than this faster than XLA does, and compiles nothing.
_SHORT_ROWS = 1024


class Measures(NamedTuple):
    """Two samples, less a common offset and divided by ``2**exponent``.

    Attributes:
        samples: The rows of each, with no rounding. A row of weight 0 holds zeros.
        weights: Those of each sample's rows, or None if all are equal.
        sizes: Each column's largest size.
        valid: False if traced rows held a NaN or an infinity.
        names: The features' names, if they have any.
    """

    samples: list
    weights: list | None
    sizes: Array
    exponent: Array
    valid: Array
    names: tuple[Hashable, ...] | None

    @property
    def dim(self) -> int:
        return self.samples[0].shape[1]


def read_measures(named: Mapping[str, Data], weights: tuple[Data, Data]) -> Measures:
    """Check two samples and their weights. A row of weight 0 takes no part, whatever it holds.

    The samples are never joined, so a derivative does no work for the one that stays fixed.

    Args:
        named: The samples, under the names that messages call them by.
    """
    given, masses = read_samples(named), None
    kept: list = [None, None]
    if any(own is not None for own in weights):
        masses = []
        for (name, data), own, sample in zip(named.items(), weights, given, strict=True):
            require_same_order({name: data, f"{name}_weights": own})
            masses.append(read_weights(f"{name}_weights", own, len(sample.high)))
        kept = [None if xp.surely(mass.all()) else mass != 0 for mass in masses]
        masses = [xp.where(mass != 0, mass, 0) for mass in masses]

    if is_traced(kept):
        given = [sample if is_traced(sample.high) else narrowed(sample) for sample in given]
    lows, highs = zip(*map(xp.column_extremes, (own.high for own in given), kept), strict=True)
    low, high = xp.minimum(*lows), xp.maximum(*highs)
    valid = (xp.isfinite(low) & xp.isfinite(high)).all()
    if not xp.surely(valid):
        for name, sample, own in zip(named, given, kept, strict=True):
            require_finite(name, sample, own)
    offset = offset_between(low, high)
    sizes = xp.maximum(high - offset, offset - low)
    exponent = xp.frexp(sizes.max())[1]
    exponent = exponent - exponent.clip(-_HEADROOM, _HEADROOM)

    def centred(sample: Sample, kept: Array) -> Array:
        rows = sample.high if xp.surely(~offset.any()) else sample.high - offset
        rows = rows + sample.low if np.ndim(sample.low) else rows
        rows = rows if kept is None else xp.where(kept[:, None], rows, 0)
        return rows if xp.surely(exponent == 0) else times_power_of_two(rows, -exponent)

    samples, names = [*map(centred, given, kept)], given[0].names or given[1].names
    valid &= masses is None or xp.isfinite(sum(map(xp.sum, masses)))
    return Measures(samples, masses, times_power_of_two(sizes, -exponent), exponent, valid, names)


def distance_on_a_line(measures: Measures, p: float) -> Array:
    """W_p in the measures' unit. It takes one sort, so an eager call stays in NumPy."""
    if not is_eager():
        return distance_on_slices(measures, np.ones((1, 1), np.float32), 1, p)
    samples, weights, matching, _ = _problem(measures, None, np.float64)
    moves, mass = moves_between([rows.T for rows in samples], weights, matching, np.float64)
    return power_mean(moves, mass, p)


def distance_on_slices(measures: Measures, source: Array, num: int, p: float) -> Array:
    """SW_p in the measures' unit, on directions that are given or drawn from a key."""
    dtype = default_float()
    problem = _problem(measures, source, dtype).in_type(dtype)
    if not is_eager():
        return sliced_distance(problem, num, p)
    if max(map(len, problem.samples)) < _SHORT_ROWS:
        distance = sliced_distance_on_host(problem, num, p)
    else:
        distance = on_host(sliced_distance(_in_size_classes(problem), num, p))
    # This is how large the terms of a projection are.
    terms = measures.sizes.astype(float)
    terms, count = (source * terms, num) if isinstance(source, np.ndarray) else (terms, len(terms))
    size = np.linalg.norm(terms) / count**0.5
    if dtype == np.float64 or distance >= _ROUNDINGS * np.finfo(dtype).eps * size:
        return distance
    wide = np.dtype(np.float64)
    return sliced_distance_on_host(_problem(measures, source, wide).in_type(wide), num, p)


def _problem(measures: Measures, source: Array, dtype: DTypeLike) -> Problem:
    n, m = map(len, measures.samples)
    if measures.weights is None:
        return Problem(measures.samples, [None, None], match_uniform(n, m, dtype), source)
    return Problem(measures.samples, [own.astype(dtype) for own in measures.weights], None, source)


def _in_size_classes(problem: Problem) -> Problem:
    """The problem with rows of weight 0 added, so that a new size seldom compiles."""
    samples, weights, matching, source = problem
    sizes = [size_class(len(rows)) for rows in samples]
    if matching is not None:
        weights = [np.ones(len(rows), rows.dtype) for rows in samples]
        pieces = sizes[0] if matching.first is None else sum(sizes)
        matching = jax.tree.map(lambda array: pad_rows(array, pieces), matching)
    samples, weights = (list(map(pad_rows, both, sizes)) for both in (samples, weights))
    return Problem(samples, weights, matching, source)


def restore_power(distance: Array, exponent: Array, valid: Array, p: float) -> Array:
    """``(distance * 2**exponent)**p``, or NaN for data that are not valid."""
    if not is_traced(distance, exponent, valid):
        with np.errstate(over="ignore"):
            return _power(np.asarray(distance, np.float64), exponent, p)
    return nan_unless(valid, _power_with_finite_slope(distance, exponent, p))


def _power(distance: Array, exponent: Array, p: float) -> Array:
    return absolute_power(times_power_of_two(distance, exponent), p)


_power_with_finite_slope = jax.custom_jvp(_power, nondiff_argnums=(2,))


@_power_with_finite_slope.defjvp
def _power_jvp(p: float, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    distance, exponent = primals
    slope = times_power_of_two(p * _power(distance, exponent, p - 1), exponent)
    # Where the cost overflows, an infinite slope would turn every zero in the gradient into NaN.
    slope = jnp.minimum(slope, np.finfo(slope.dtype).max / 4)
    return _power_with_finite_slope(distance, exponent, p), slope * tangents[0]
