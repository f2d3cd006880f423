"""Two samples as one array of exact values."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array, default_float
from swjax.core.tracing import is_traced
from swjax.core.xp import gather
from swjax.inputs.rounding import at_precision, match_decimals, merge_noise
from swjax.inputs.samples import Sample, require_finite


class Pair(NamedTuple):
    """The rows of x, then those of y: NumPy's float64, unless anything was traced.

    Attributes:
        rows: (N, d) finite values, less ``offset``.
        offset: (d,) what was taken off each column, with no rounding.
        in_x, in_y: (N,) which rows belong to each sample. The others are zero and take no part.
        valid: False if traced rows held a NaN or an infinity.
        eps: (d,) the machine epsilon of the coarsest type in which each column was stored.
        names: The features' names, if they have any.
    """

    rows: Array
    offset: Array
    in_x: Array
    in_y: Array
    valid: Array
    eps: np.ndarray
    names: tuple[Hashable, ...] | None

    @property
    def mask(self) -> Array:
        return self.in_x | self.in_y

    @property
    def given(self) -> Array:
        """The rows in the user's units."""
        return self.rows + self.offset

    @property
    def noise(self) -> np.ndarray | None:
        """``eps``, if values that differ by rounding alone are still to be merged.

        That takes a sort of each column, so traced rows wait for a statistic that sorts anyway.
        """
        return self.eps if is_traced(self.rows) else None

    def members(self) -> Array:
        """(2, N) which rows are in x, and which in y."""
        return xp.stack([self.in_x, self.in_y])

    def only(self, keep: Array) -> "Pair":
        """The pair in which only these rows take part."""
        rows = xp.where(keep[:, None], self.rows, 0)
        return self._replace(rows=rows, in_x=self.in_x & keep, in_y=self.in_y & keep)


def pair_samples(
    samples: Sequence[Sample],
    names: Sequence[str] = ("x", "y"),
    *,
    marked: Array = None,
    settle_rounding: bool = False,
    filled: np.ndarray | None = None,
) -> Pair:
    """Join samples, of which all but the first count as y, and refuse or flag missing values.

    Args:
        marked: (N,) which rows take part; the others may hold anything.
        settle_rounding: Whether to compare at the coarser of the samples' precisions and merge
            values that differ by rounding alone. Tests need that. Distances are continuous, and
            take every number as it is.
        filled: (N, d) which cells hold a stand-in for a missing number.
    """
    ends = np.cumsum([len(sample.high) for sample in samples])
    first = np.arange(ends[-1]) < ends[0]
    marked = np.ones_like(first) if marked is None else marked
    concrete = not is_traced([sample.high for sample in samples])
    dtype = np.float64 if concrete else default_float()
    rows = xp.concatenate([sample.high for sample in samples], dtype=dtype)
    low = None
    if any(np.ndim(sample.low) for sample in samples):
        low = xp.concatenate([xp.broadcast_to(s.low, s.high.shape) for s in samples], dtype=dtype)
    finite = xp.isfinite(rows).all(axis=1)
    if not xp.surely(finite.all()):
        for name, sample, end in zip(names, samples, ends, strict=False):
            require_finite(name, sample, marked[end - len(sample.high) : end])
    # A traced mask cannot guide the steps on the host, so it waits until they are done.
    waiting = concrete and is_traced(marked)
    usable = finite if waiting else finite & marked
    rows = _with_stand_ins(rows, usable)

    eps = np.max([sample.eps for sample in samples], axis=0)
    if settle_rounding:
        # A wide integer's low bits are finer than even the type that is computed in.
        rounds = eps > np.finfo(dtype).eps if low is None else eps >= np.finfo(dtype).eps
        coarser = (np.ptp([sample.eps for sample in samples], axis=0) > 0) & rounds
        if coarser.any():
            whole = rows if low is None else rows + low
            rows = xp.where(coarser, at_precision(whole, np.where(coarser, eps, 1)), rows)
            low = None if low is None else low * ~coarser
        if concrete:
            match_decimals(rows, ends, usable[:, None] & (True if filled is None else ~filled))
            merge_noise(rows, eps)

    if waiting:
        with np.errstate(over="ignore", invalid="ignore"):
            high = rows.astype(default_float())
            low = jnp.asarray(np.nan_to_num(rows - high) + (0 if low is None else low), high.dtype)
        finite &= np.isfinite(high).all(axis=1) & (high.any(axis=1) | ~rows.any(axis=1))
        rows = _with_stand_ins(jnp.asarray(high), finite & marked)

    offset = _exact_offset(rows)
    rows -= offset
    if low is not None:
        rows += low
        rest = _exact_offset(rows)
        rows, offset = rows - rest, offset + rest
    valid = (finite | ~marked).all()
    pair = Pair(rows, offset, first, ~first, valid, eps, samples[0].names or samples[-1].names)
    return pair.only(marked) if is_traced(marked) or not marked.all() else pair


def _with_stand_ins(rows: Array, usable: Array) -> Array:
    """A usable row stands in for the others, until the offsets are found."""
    if xp.surely(usable.all()):
        return rows
    stand_in = xp.nan_to_num(gather(rows, usable.argmax()), posinf=0, neginf=0)
    where = _where_passing_gradient if is_traced(rows, usable) else np.where
    return where(usable[:, None], rows, stand_in)


@jax.custom_jvp
def _where_passing_gradient(usable: jax.Array, rows: jax.Array, stand_in: jax.Array) -> jax.Array:
    """A bad row's gradient must be NaN like the result, and not the 0 that ``where`` gives it."""
    return jnp.where(usable, rows, stand_in)


_where_passing_gradient.defjvp(lambda at, by: (_where_passing_gradient(*at), by[1]))


@staged()
def _exact_offset(rows: Array) -> Array:
    return offset_between(*xp.column_extremes(rows))


def offset_between(low: Array, high: Array) -> Array:
    """Each column's value nearest zero, if its extremes are within twice that, and otherwise zero.

    Such a subtraction rounds nothing. In the other columns the values are at most twice their
    range, so centring would gain no digits, and it could cost the small values theirs.
    """
    return xp.where(
        (low > 0) & (high / 2 <= low), low, xp.where((high < 0) & (low / 2 >= high), high, 0)
    )
