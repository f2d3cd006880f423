"""Two weighted samples in the form that a cost or a distance takes them."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.inputs import (
    Data,
    Sample,
    is_plain,
    pair_samples,
    pool_pair,
    read_samples,
    read_weights,
    require_same_order,
)
from swjax.numerics import absolute_power, default_float, is_traced, namespace, times_power_of_two

# Rows within this many doublings of 1 keep their unit. A gradient passes through the unit and
# back, so it must stay well inside the range of float32.
_HEADROOM = 80


class Measures(NamedTuple):
    """Two samples, less a common offset and divided by ``2**exponent``.

    Attributes:
        samples: The rows of each, in the type to compute in. A row of weight 0 holds zeros.
        weights: Those of each sample's rows, or None if all are equal.
        valid: False if traced rows held a NaN or an infinity.
        plain: Whether the call runs now.
        names: The features' names, if they have any.
    """

    samples: list
    weights: list | None
    exponent: Any
    valid: Any
    plain: bool
    names: tuple[Hashable, ...] | None

    @property
    def dim(self) -> int:
        return self.samples[0].shape[1]


def read_measures(
    named: Mapping[str, Data], weights: tuple[Data, Data], *others: Any, dtype: Any = None
) -> Measures:
    """Check two samples and their weights. A row of weight 0 takes no part, whatever it holds.

    Args:
        named: The samples, under the names that messages call them by.
        others: The call's other arguments that may be traced.
        dtype: The type for a plain call. By default the data choose it.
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
    pair = pair_samples(given, tuple(named), marked=namespace(kept).concatenate(kept))
    plain = is_plain(pair.rows, masses, others)
    if not plain:
        dtype = default_float()
    elif dtype is None:
        dtype = pool_pair(pair, plain=True, for_distance=True).rows.dtype

    xp, n = namespace(pair.rows), len(given[0].high)
    rows = jax.lax.stop_gradient(pair.rows) if xp is jnp else pair.rows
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
    masses = [namespace(mass).where(mass != 0, mass, 0).astype(dtype) for mass in masses]
    weighted = any(own is not None for own in weights)
    return Measures(samples, masses if weighted else None, exponent, pair.valid, plain, pair.names)


def restore_power(distance: Any, exponent: Any, valid: Any, p: float) -> Any:
    """``(distance * 2**exponent)**p``, or NaN for data that are not valid."""
    if not is_traced(distance, exponent, valid):
        with np.errstate(over="ignore"):
            return _power(np.asarray(distance, np.float64), exponent, p)
    # A product, so that the gradient is NaN too.
    spoiler = jnp.where(valid, 1, jnp.nan).astype(distance.dtype)
    return _power_with_finite_slope(distance, exponent, p) * spoiler


def _power(distance: Any, exponent: Any, p: float) -> Any:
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
