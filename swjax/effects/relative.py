"""Which of two samples is closer to the data, by the energy distance.

The plug-in distance between samples is too large by an amount that their sizes set. On a slice,
the squared gap between two CDFs has an unbiased estimate, and its mean over slices is the energy
distance up to a constant (Székely and Rizzo 2013).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, on_host, public, require, short_repr, working_in
from swjax.core.numerics import Array
from swjax.effects.interval import require_variation, student_pvalue, student_quantile
from swjax.effects.resampling import require_free, require_units
from swjax.effects.slices import Sorted, mean_over_slices, mean_projection
from swjax.inputs import (
    Data,
    check_count,
    check_key,
    check_probability,
    pair_samples,
    pool_pair,
    read_samples,
)
from swjax.permutation.design import Design
from swjax.wasserstein.directions import MOST_DIRECTIONS


class CloserResult(NamedTuple):
    """The first sample's energy distance to the data, less the second's.

    Attributes:
        estimate: Unbiased, in the data's units, and negative if the first is closer.
        low, high: Confidence limits for its value in the populations.
        pvalue: Two-sided, for the hypothesis that both are equally far.
    """

    estimate: jax.Array
    low: jax.Array
    high: jax.Array
    pvalue: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


@public
def closer(
    key: jax.Array,
    data: Data,
    first: Data,
    second: Data,
    *,
    confidence: ArrayLike = 0.95,
    num_projections: int = 512,
    design: Design | None = None,
) -> CloserResult:
    """Say which of two samples, such as those of two generators, is closer to ``data``.

    The sizes may differ, and do not bias it. Each sample needs 20 rows, and all three must be
    independent, so hold ``data`` out from any fitting. The p-value is asymptotic.

    Args:
        num_projections: How many directions to draw. The result allows for their error.
        design: Only independent rows are supported.

    Example:
        >>> import jax, swjax
        >>> data, first, second = jax.random.normal(jax.random.key(1), (3, 200, 5))
        >>> result = swjax.closer(jax.random.key(0), data, first + 0.1, second + 0.6)
        >>> bool(result.high < 0 and result.pvalue < 0.001)
        True
    """
    key, confidence = check_key(key), check_probability("confidence", confidence)
    num = check_count("num_projections", num_projections, minimum=16, maximum=MOST_DIRECTIONS)
    require_free("closer", design)
    named = {"data": data, "first": first, "second": second}
    samples = read_samples(named)
    sizes = np.array([len(sample.high) for sample in samples], np.int32)
    for name, size in zip(named, sizes, strict=True):
        require_units(name, size)
    pair = pair_samples(samples, list(named), settle_rounding=True)
    valid = require_variation(pair.rows, pair.mask)
    pool = pool_pair(pair, for_distance=True)
    require(
        ~pool.imprecise | (pool.rows.dtype != np.float64),
        "Some rows lie so far from the rest that even float64 rounds the others' differences away. "
        "Remove sentinel or fill values.",
    )
    with working_in(pool.rows.dtype):
        found = on_host(_measure(on_host(key), pool.rows, sizes, num if pool.dim > 1 else 1))

    freedom = int(sizes.min()) - 1
    valid &= pool.valid & ~pool.imprecise
    estimate, variance, growth = (xp.where(valid, part, np.nan) for part in found)
    # A distance that came out too small has too small a variance as well. So, as in Wilson's
    # interval, each value is judged by the variance that it would have itself.
    z = student_quantile(confidence, freedom)
    above, below = z**2 * growth / 2 + z * xp.sqrt(variance + (z * growth / 2) ** 2)
    if_equal = variance + xp.maximum(-estimate * growth[0], estimate * growth[1])
    pvalue = student_pvalue(estimate / xp.sqrt(if_equal + np.finfo(variance.dtype).tiny), freedom)
    low, high = pool.restore(estimate - below), pool.restore(estimate + above)
    return as_result(CloserResult(pool.restore(estimate), low, high, pvalue))


@compiled("num")
def _measure(
    key: jax.Array, rows: jax.Array, sizes: jax.Array, num: int
) -> tuple[Array, Array, Array]:
    """For the three samples in turn: the estimate, its variance, and how fast that grows with the
    first's distance and with the second's."""
    ends, row = jnp.cumsum(sizes)[:, None], jnp.arange(len(rows))
    members, counts = (ends - sizes[:, None] <= row) & (row < ends), sizes.astype(rows.dtype)

    def of_slices(slices: Sorted) -> tuple[jax.Array, ...]:
        below = jnp.cumsum(members[:, slices.order], axis=2, dtype=np.int32)
        h, f, g = cdfs = below.astype(rows.dtype) / counts[:, None, None]
        plug_in = jnp.sum((cdfs[1:] - h) ** 2 * slices.gaps, axis=2)
        noise = jnp.sum(cdfs * (1 - cdfs) * slices.gaps, axis=2)[1:] / (counts[1:, None] - 1)
        values = jnp.sum((f - g) * (f + g - 2 * h) * slices.gaps, axis=1) - (noise[0] - noise[1])
        influences = slices.integrals(2 * jnp.stack([g - f, f - h, h - g]))
        return values, values**2, plug_in.T, noise.T, influences

    found = mean_over_slices(of_slices, key, rows, members.any(axis=0), num)
    mean, square, plug_in, noise, influences = found
    # When all three laws are equal, these are twice the true variance on average, which is safe.
    variances = influences.var(axis=1, where=members) / (counts - 1)
    # A small sample may have missed a rare value that another shows, so each allows for two.
    centred = influences - influences.mean(axis=1, where=members, keepdims=True)
    unseen = 2 * (abs(centred).max(axis=1, where=members.any(axis=0), initial=0) / counts) ** 2
    variance = (variances + unseen).sum()
    variance += jnp.maximum(square - mean**2, 0) / max(num - 1, 1) * (num > 1)
    # The growth is at most four times the noise, which stands in where a sample matches the data.
    growth = (variances[1:] + 0.2 * noise**2) / (plug_in + 0.05 * noise + 1e-30)
    factor = 2 / mean_projection(rows.shape[1])
    return factor * mean, factor**2 * variance, factor * growth
