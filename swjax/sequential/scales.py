"""Scales that are fitted to the reference rows, and that any later row can be put on."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array, default_float
from swjax.core.powers import ratio, times_power_of_two
from swjax.core.sorting import sort_values

# Ranks are kept at even steps of their normal scores, so the tails are kept finest.
_SHARES = np.r_[0, ndtr(np.linspace(-3, 3, 61)), 1].astype(np.float32)
_FARTHEST = 1e18  # in units; it keeps sums over rows finite
_ROUNDING = 1e-6  # in units


class Units(NamedTuple):
    """What brings each column, whatever its size and offset, within float32's reach.

    Attributes:
        exponent: (D,) a column's unit is 2 to this power.
        origin: (2, D) its median in those units, as a float and what that leaves.
    """

    exponent: Array
    origin: Array

    @classmethod
    def fit(cls, rows: Array, offset: Array) -> tuple["Units", Array]:
        """The units of (N, D) rows, which are given less an offset, and each column's spread."""
        *fields, spreads = _fit_units(rows, offset)
        return cls(*fields), spreads

    def apply(self, rows: Array, offset: Array) -> Array:
        """Such rows in these units and from this origin."""
        rows, offset = (times_power_of_two(own, -self.exponent) for own in (rows, offset))
        rows = rows + (offset - self.origin[0] - self.origin[1])
        return rows.clip(-_FARTHEST, _FARTHEST).astype(default_float())

    def undo(self, values: Array) -> np.ndarray:
        """Concrete (..., D) values in the user's units."""
        return np.ldexp(values.astype(float) + self.origin[1] + self.origin[0], self.exponent)


@staged()
def _fit_units(rows: Array, offset: Array) -> tuple[Array, Array, Array]:
    middle = sort_values(rows.T)[:, len(rows) // 2]
    distances = sort_values(abs(rows / 2 - middle / 2).T)
    # This is the median of the distances that are not 0, so no fill value and no tie sets it.
    places = (len(rows) - 1 + (distances == 0).sum(axis=1, keepdims=True)) // 2
    spread = xp.take_along_axis(distances, places, axis=1)[:, 0]
    exponent = xp.frexp(xp.maximum(spread, abs(middle + offset)))[1].astype(np.int32)
    origin = times_power_of_two(middle + offset, -exponent)
    rounded = origin.astype(default_float())
    return exponent, xp.stack([rounded, (origin - rounded).astype(default_float())]), 2 * spread


class Quantiles(NamedTuple):
    """For L lines, some of the reference's values in order, and other forms of those values.

    Attributes:
        values, forms: (L, K) and (forms, L, K).
    """

    values: jax.Array
    forms: jax.Array

    @classmethod
    def fit(cls, ordered: jax.Array, forms: jax.Array, count: jax.Array) -> "Quantiles":
        """From (L, N) sorted lines, of which ``count`` lead, and their forms in that order."""
        places = jnp.round(_SHARES * (count - 1)).astype(np.int32)
        return cls(ordered[:, places], forms[..., places])

    def interpolate(self, lines: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The (forms, L, rows) at (L, rows) values, and how many ranges beyond an end they lie."""
        search = jax.vmap(partial(jnp.searchsorted, side="right", method="scan_unrolled"))
        first, last = self.values[:, :1], self.values[:, -1:]
        inside = lines.clip(first, last)
        places = search(self.values, inside).clip(1, len(_SHARES) - 1)
        table = jnp.concatenate([self.values[None], self.forms])
        low, high = (
            jnp.take_along_axis(table, own[None], axis=2, mode="promise_in_bounds")
            for own in (places - 1, places)
        )
        forms = low[1:] + (high[1:] - low[1:]) * ratio(inside - low[0], high[0] - low[0])
        # A constant has no range, so there any value counts that is more than its rounding away.
        beyond = lines - inside
        from_constant = (beyond - beyond.clip(-_ROUNDING, _ROUNDING)) * 1e3
        return forms, jnp.where(last > first, ratio(beyond, last - first), from_constant)


def extended(scores: jax.Array, beyond: jax.Array) -> jax.Array:
    """Normal scores that go on rising past the reference's ends, but by no more than about 4."""
    return scores + jnp.sign(beyond) * jnp.log1p(jnp.log1p(jnp.minimum(6 * abs(beyond), _FARTHEST)))
