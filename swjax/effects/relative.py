"""Which of two samples is closer to the data, by the energy distance.

The plug-in distance between samples is too large by an amount that their sizes set. On a slice,
the squared gap between two CDFs has an unbiased estimate, and its mean over slices is the energy
distance up to a constant (Székely and Rizzo 2013).
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.directions import MOST_DIRECTIONS
from swjax.effects.interval import normal_margin, normal_pvalue, require_variation
from swjax.effects.resampling import require_free, require_units
from swjax.effects.slices import Sorted, mean_over_slices, mean_projection
from swjax.inputs import (
    Data,
    as_result,
    check_count,
    check_key,
    check_probability,
    is_plain,
    on_host,
    pair_samples,
    pool_pair,
    read_samples,
    working_in,
)
from swjax.numerics import namespace, standard_promotion
from swjax.permutation.design import Design
from swjax.randomness import Purpose, private_key, random_below
from swjax.results import short_repr
from swjax.wasserstein.distances import is_blurred

_QUADRUPLES, _QUADRUPLE_VALUES = 4096, 2**22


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


@standard_promotion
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
    valid = require_variation(pair.rows, pair.real)
    pool = pool_pair(pair, plain=is_plain(key, pair.rows), for_distance=True)
    with working_in(pool.rows.dtype):
        found = _measure(on_host(key), pool.rows, sizes, num if pool.dim > 1 else 1)
        estimate, error = on_host(found)

    xp = namespace(estimate, confidence)
    error = xp.where(valid & pool.valid & ~is_blurred(error, pool, key), error, xp.nan)
    estimate, freedom = estimate + 0 * error, int(sizes.min()) - 1
    half = normal_margin(error, confidence, freedom)
    with np.errstate(over="ignore"):
        pvalue = normal_pvalue(estimate / (error + np.finfo(error.dtype).tiny), freedom)
    limits = map(pool.restore, (estimate, estimate - half, estimate + half))
    return as_result(CloserResult(*limits, pvalue))


@partial(jax.jit, static_argnames="num")
def _measure(key: jax.Array, rows: jax.Array, sizes: jax.Array, num: int) -> tuple[Any, Any]:
    """The estimate and its standard error, for the three samples one after another."""
    starts, row, dim = jnp.cumsum(sizes) - sizes, jnp.arange(len(rows)), rows.shape[1]
    members = (starts[:, None] <= row) & (row < (starts + sizes)[:, None])
    counts = sizes.astype(rows.dtype)

    def of_slices(slices: Sorted) -> tuple[jax.Array, jax.Array]:
        below = jnp.cumsum(members[:, slices.order], axis=2, dtype=np.int32)
        h, f, g = below.astype(rows.dtype) / counts[:, None, None]
        noise = f * (1 - f) / (counts[1] - 1) - g * (1 - g) / (counts[2] - 1)
        values = jnp.sum(((f - g) * (f + g - 2 * h) - noise) * slices.gaps, axis=1)
        slopes = 2 * jnp.stack([g - f, f - h, h - g])
        return jnp.stack([values, values**2], axis=1), slices.integrals(slopes)

    (mean, square), influences = mean_over_slices(of_slices, key, rows, members.any(axis=0), num)
    variance = jnp.sum(influences.var(axis=1, where=members) / (counts - 1))
    variance += jnp.maximum(square - mean**2, 0) / max(num - 1, 1) * (num > 1)
    factor = 2 / mean_projection(dim)
    second_order = _degenerate_variance(private_key(key, Purpose.CLOSER), rows, starts, sizes)
    return factor * mean, jnp.sqrt(factor**2 * variance + second_order)


def _degenerate_variance(key: jax.Array, rows: jax.Array, starts: Any, sizes: Any) -> jax.Array:
    """The variance that is left when all three laws are equal, from random quadruples of rows.

    The first-order estimate holds this too on average, but can be near zero just when the
    statistic is at its lowest. Counting it again keeps the level there.
    """
    quadruples = jnp.arange(int(np.clip(_QUADRUPLE_VALUES // rows.shape[1], 64, _QUADRUPLES)))

    def of_samples(samples: jax.Array) -> jax.Array:
        four = jnp.repeat(samples, 2)[:, None]
        counters = 4 * (3 * samples[0] + samples[1]) + jnp.arange(4)[:, None]
        drawn = rows[starts[four] + random_below(key, counters, quadruples, sizes[four])]
        lengths = jnp.linalg.norm(drawn[:2, None] - drawn[2:], axis=-1)
        centred = lengths[0, 0] - lengths[0, 1] - lengths[1, 0] + lengths[1, 1]
        return jnp.mean(centred**2) / 4 / (sizes[samples] - 1).astype(rows.dtype).prod()

    terms = jax.lax.map(of_samples, np.array([(1, 1), (2, 2), (0, 1), (0, 2)], np.int32))
    return 2 * terms[:2].sum() + 4 * terms[2:].sum()
