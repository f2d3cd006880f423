"""The gate and the edge of a cost or a distance between two weighted samples."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.edge import nan_unless, on_host, working_in
from swjax.core.numerics import Array, default_float
from swjax.core.powers import absolute_power, times_power_of_two
from swjax.core.tracing import is_eager, is_traced
from swjax.inputs import (
    Data,
    Sample,
    pad_rows,
    pair_samples,
    pool_pair,
    read_samples,
    read_weights,
    require_same_order,
    size_class,
)
from swjax.wasserstein.matching import Matching, match_uniform, match_weighted
from swjax.wasserstein.means import power_mean
from swjax.wasserstein.slicing import Problem, sliced_distance

# Rows within this many doublings of 1 keep their unit. A gradient passes through the unit and
# back, so it must stay well inside the range of float32.
_HEADROOM = 80


class Measures(NamedTuple):
    """Two samples, less a common offset and divided by ``2**exponent``.

    Attributes:
        samples: The rows of each, in the type to compute in. A row of weight 0 holds zeros.
        weights: Those of each sample's rows, or None if all are equal.
        valid: False if traced rows held a NaN or an infinity.
        names: The features' names, if they have any.
    """

    samples: list
    weights: list | None
    exponent: Array
    valid: Array
    names: tuple[Hashable, ...] | None

    @property
    def dim(self) -> int:
        return self.samples[0].shape[1]


def read_measures(
    named: Mapping[str, Data], weights: tuple[Data, Data], dtype: DTypeLike | None = None
) -> Measures:
    """Check two samples and their weights. A row of weight 0 takes no part, whatever it holds.

    Args:
        named: The samples, under the names that messages call them by.
        dtype: The type for an eager call. By default the data choose it.
    """
    given = read_samples(named)
    for (name, data), own in zip(named.items(), weights, strict=True):
        require_same_order({name: data, f"{name}_weights": own})
    masses = [
        read_weights(f"{name}_weights", own, len(sample.high))
        for name, own, sample in zip(named, weights, given, strict=True)
    ]
    kept = [mass != 0 for mass in masses]
    if is_traced(kept):
        given = [_without_subnormals(sample) for sample in given]
    pair = pair_samples(given, tuple(named), marked=xp.concatenate(kept))
    if not is_eager():
        dtype = default_float()
    elif dtype is None:
        dtype = pool_pair(pair, for_distance=True).rows.dtype

    n = len(given[0].high)
    rows = xp.stop_gradient(pair.rows)
    exponent = xp.frexp(abs(rows).max())[1]
    exponent = exponent - exponent.clip(-_HEADROOM, _HEADROOM)
    rows = times_power_of_two(rows, -exponent).astype(dtype)
    samples = [rows[:n], rows[n:]]
    # Each sample gets its derivative from its own argument, and not from the pooled rows, so that
    # no work is done for the one that stays fixed.
    for index, sample in enumerate(given):
        if is_traced(sample.high):
            zeros = sample.high - jax.lax.stop_gradient(sample.high)
            samples[index] += times_power_of_two(
                jnp.where(kept[index][:, None], zeros, 0), -exponent
            )
    masses = [xp.where(mass != 0, mass, 0).astype(dtype) for mass in masses]
    weighted = any(own is not None for own in weights)
    return Measures(samples, masses if weighted else None, exponent, pair.valid, pair.names)


def distance_on_a_line(measures: Measures, p: float) -> Array:
    """W_p in the measures' unit. It takes one sort, so an eager call stays in NumPy's float64."""
    if not is_eager():
        return distance_on_slices(measures, np.ones((1, 1), np.float32), 1, p)
    u, v = (rows[:, 0] for rows in measures.samples)
    if measures.weights is None:
        u, v, matching = np.sort(u), np.sort(v), match_uniform(len(u), len(v))
    else:
        u_order, v_order = np.argsort(u), np.argsort(v)
        u, v = u[u_order], v[v_order]
        matching = match_weighted(measures.weights[0][u_order], measures.weights[1][v_order])
    return power_mean(matching.moves(u, v), matching.mass, p)


def distance_on_slices(measures: Measures, source: Array, num: int, p: float) -> Array:
    """SW_p in the measures' unit, on directions that are given or drawn from a key."""
    samples, dtype, eager = measures.samples, measures.samples[0].dtype, is_eager()
    n, m = map(len, samples)
    sizes = [size_class(size) if eager else size for size in (n, m)]
    weights, matching = measures.weights, None
    if weights is None:
        weights = [np.ones(n, dtype), np.ones(m, dtype)]
        if n == m:
            matching = Matching(None, None, pad_rows(weights[0] / n, sizes[0]))
        else:
            first, second, mass = match_uniform(n, m)
            pieces = sum(sizes) if eager else len(mass)
            matching = Matching(*(pad_rows(a, pieces) for a in (first, second, mass.astype(dtype))))
    if eager:
        samples, weights = (list(map(pad_rows, both, sizes)) for both in (samples, weights))
    with working_in(dtype):
        return on_host(
            sliced_distance(on_host(Problem(samples, weights, matching, source)), num, p)
        )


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


def _without_subnormals(sample: Sample) -> Sample:
    """Beside a traced mask, concrete rows must fit JAX's float type, and these round to 0 in it."""
    if is_traced(sample.high):
        return sample
    vanishing = abs(sample.high) < np.finfo(default_float()).tiny
    return sample._replace(high=np.where(vanishing, 0, sample.high))
