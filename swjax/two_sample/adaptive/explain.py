"""Where the observed samples differ. This reads the labels, and so feeds no p-value."""

import jax
import jax.numpy as jnp

from swjax.distances import sort_with_order
from swjax.numerics import matmul
from swjax.two_sample.adaptive.evidence import standardise
from swjax.two_sample.adaptive.ranks import tie_groups, unsort
from swjax.two_sample.adaptive.views import View

_FOLDS = 8


def telling_slice(
    view: View, slices: jax.Array, statistics: jax.Array, in_x: jax.Array
) -> jax.Array:
    """The one line, as N values, along which this view best sees the difference."""
    if view.compare == "transport":
        return slices[standardise(statistics)[:, 0].argmax()]
    centred = slices - slices.mean(axis=1, keepdims=True)
    if view.pooling != "total":
        spread = centred.std(axis=1, keepdims=True)
        centred /= jnp.where(spread > 1e-6, spread, 1)
    # Each row is placed by the difference of means in the other folds. Using its own label
    # would pull the samples apart in many dimensions even when they do not differ.
    fold = jax.nn.one_hot(jnp.arange(len(in_x)) % _FOLDS, _FOLDS, dtype=slices.dtype)
    signs = (1 - in_x) / (1 - in_x).sum() - in_x / in_x.sum()
    directions = matmul(centred, signs[:, None] * (1 - fold))
    return jnp.sum(matmul(centred.T, directions) * fold, axis=1)


def own_excess(lines: jax.Array, in_x: jax.Array, smaller: int) -> jax.Array:
    """(own - other) / (own + other) for the two samples' densities near each row of each line."""
    ordered, order = sort_with_order(lines)
    size = len(in_x)
    reach = round(size / 2 * (2 * smaller) ** (-1 / 3))  # wide enough for the smaller sample
    first, last = tie_groups(ordered)
    start, stop = jnp.maximum(first - reach, 0), jnp.minimum(last + reach + 1, size)

    is_x = in_x[order]
    running = jnp.cumulative_sum(is_x, axis=1, include_initial=True)
    near_x = jnp.take_along_axis(running, stop, 1) - jnp.take_along_axis(running, start, 1) - is_x
    near_y = (stop - start - 1).astype(is_x.dtype) - near_x
    density_x, density_y = near_x / in_x.sum(), near_y / (1 - in_x).sum()
    return unsort((2 * is_x - 1) * (density_x - density_y) / (density_x + density_y), order)
