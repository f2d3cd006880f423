"""An interval for the sliced 1-Wasserstein distance between two populations.

SW_1 is a norm of P - Q, so the estimate is too large by at most the norm of the samples' errors.
It is also a largest gap between means, so it is too small by at most the error of one such gap.
The bootstrap gives the quantiles of both, and holds at P = Q, where that of the estimate fails.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.batching import call_budget, for_each
from swjax.directions import MOST_DIRECTIONS
from swjax.effects.interval import Interval, check_confidence, margin, require_variation
from swjax.effects.resampling import Units, mass_errors, total_by, units_of
from swjax.effects.slices import Sorted, mean_over_slices, mean_projection
from swjax.inputs import (
    Data,
    as_result,
    check_count,
    is_plain,
    on_host,
    pool_pair,
    read_weights,
    working_in,
)
from swjax.labels import take
from swjax.numerics import matmul, namespace, standard_promotion
from swjax.permutation.design import Design
from swjax.permutation.plan import plan_samples
from swjax.randomness import Purpose, private_key, random_normal, random_words
from swjax.wasserstein.distances import is_blurred

_BATCH_VALUES, _LARGEST_BATCH, _STEP = 2**23, 256, 8


@standard_promotion
def sliced_wasserstein_interval(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    confidence: ArrayLike = 0.95,
    num_projections: int = 256,
    num_resamples: int = 999,
    x_weights: Data = None,
    y_weights: Data = None,
    design: Design | None = None,
) -> Interval:
    """A confidence interval for SW_1 between the populations of two samples, in the data's units.

    Each end misses with probability ``(1 - confidence) / 2`` or less, as the samples grow. So
    ``high < delta`` shows that the two are within delta, and ``low > delta`` that they are not. The
    estimate is the samples' own distance, which is too large when the populations are close.

    Args:
        num_projections: How many directions to draw. The interval allows for their error.
        x_weights, y_weights: A finite weight for each row, as of an importance sample.
        design: How the rows depend on each other. Each sample needs 20 independent units.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(2), (2, 200))
        >>> _, low, high = swjax.sliced_wasserstein_interval(jax.random.key(0), x, y + 2)
        >>> bool(1.5 < low < 2 < high < 2.5)
        True
    """
    confidence, num_resamples = check_confidence(confidence, num_resamples)
    num = check_count("num_projections", num_projections, minimum=16, maximum=MOST_DIRECTIONS)
    plan = plan_samples(key, x, y, design)
    given = zip(("x_weights", "y_weights"), (x_weights, y_weights), plan.sizes, strict=True)
    weights = [read_weights(*sample) for sample in given]
    weights = namespace(weights).concatenate(weights)[plan.kept]
    units, valid = units_of(plan.layout, plan.pair.in_x, weights)
    valid &= plan.valid & require_variation(plan.pair.rows, units.mass > 0)
    plain = plan.plain and is_plain(weights, confidence)
    pool = pool_pair(plan.pair, plain=plain, for_distance=True)
    size, num = len(pool.rows), num if pool.dim > 1 else 1

    with working_in(pool.rows.dtype):
        units = units.padded(size, pool.rows.dtype)
        data = on_host((plan.key, pool.rows, pool.in_x, units))
        observed = _observe(*data, num)
        batch = min(_LARGEST_BATCH, _BATCH_VALUES / size, max(call_budget() / (size * num), 32))
        resample = partial(_resample, *data, observed, num=num)
        over, under = for_each(resample, num_resamples, max(batch, 8), plain)
        estimate = on_host(observed.estimate)

    xp = namespace(estimate, over, confidence, valid)
    # The gap's errors are sizes, so one tail of theirs holds both signs.
    below, above = margin(over, confidence), margin(under, confidence, tails=1)
    limits = estimate, xp.maximum(estimate - xp.maximum(below, above), 0), estimate + above
    valid &= ~is_blurred(estimate, pool, plan.key)
    return as_result(Interval(*(pool.restore(xp.where(valid, end, xp.nan)) for end in limits)))


class _Observed(NamedTuple):
    """The samples' distance, and the standard error that random directions add to it.

    Attributes:
        potentials: (2, N) two functions that stand in for the one with the largest gap in the
            populations. The first is the samples' own. The second follows each slice's shift,
            which is what a faint difference is likely to be, and is not flat where they agree.
    """

    estimate: jax.Array
    direction_error: jax.Array
    potentials: jax.Array


@partial(jax.jit, static_argnames="num")
def _observe(key: jax.Array, rows: jax.Array, in_x: jax.Array, units: Units, num: int) -> _Observed:
    signed = jnp.where(in_x, units.mass, -units.mass)

    def of_slices(slices: Sorted) -> tuple[jax.Array, ...]:
        heights = jnp.cumsum(signed[slices.order], axis=1)
        shifts = jnp.sum(heights * slices.gaps, axis=1, keepdims=True)
        slopes = jnp.stack([jnp.sign(heights), jnp.where(shifts < 0, -1, jnp.ones_like(heights))])
        distances = jnp.sum(abs(heights) * slices.gaps, axis=1)
        # What is left beyond the shift is small, so its moments keep their digits.
        both = jnp.stack([distances - abs(shifts[:, 0]), abs(shifts[:, 0])], axis=1)
        return both, both[:, None] * both[:, :, None], slices.integrals(slopes)

    means, products, potentials = mean_over_slices(of_slices, key, rows, units.mass > 0, num)
    # The shift's mean over all directions is known, so it serves as a control variate.
    shift = jnp.linalg.norm(matmul(signed, rows)) * mean_projection(rows.shape[1])
    (rest, shared), (_, of_shift) = products - means[:, None] * means
    slope = jnp.clip(shared / (of_shift + 1e-30), -1, 0)
    estimate = means[0] + shift - slope * (means[1] - shift)
    variance = jnp.maximum(rest - 2 * slope * shared + slope**2 * of_shift, 0) * (num > 1)
    return _Observed(jnp.maximum(estimate, 0), jnp.sqrt(variance / max(num - 2, 1)), potentials)


@partial(jax.jit, static_argnames="num")
def _resample(
    key: jax.Array,
    rows: jax.Array,
    in_x: jax.Array,
    units: Units,
    observed: _Observed,
    numbers: jax.Array,
    num: int,
) -> tuple[jax.Array, jax.Array]:
    """For each resample, how far the estimate may be too large, and how far too small."""
    draw_key, noise_key, *edge_keys = jax.random.split(private_key(key, Purpose.INTERVAL), 4)
    errors = jnp.where(in_x, 1, -1)[:, None] * mass_errors(draw_key, units, numbers)
    errors = jax.lax.optimization_barrier(errors)
    real = units.mass > 0
    norms = mean_over_slices(partial(_norms, errors), key, rows, real, num, len(numbers))
    gaps = matmul(observed.potentials, errors)
    for edge_key, own, sign in zip(edge_keys, (in_x, ~in_x), (1, -1), strict=True):
        gaps += sign * _unseen(edge_key, observed.potentials, units, own, numbers)
    noise = observed.direction_error * random_normal(noise_key, numbers, 0).astype(rows.dtype)
    return norms + noise, abs(gaps + noise).max(axis=0)


def _norms(errors: jax.Array, slices: Sorted) -> jax.Array:
    """(slices, resamples) the area under the errors' running sum, as one walk along the values."""

    def walk(state: tuple[jax.Array, jax.Array], step: tuple) -> tuple[Any, None]:
        height, area = state
        for row, gap in zip(*step, strict=True):
            height += take(errors, row)
            area += abs(height) * gap[:, None]
        return (height, area), None

    steps = tuple(part.T.reshape(-1, _STEP, len(part)) for part in slices)
    start = jnp.zeros((len(slices.order), errors.shape[1]), errors.dtype)
    return jax.lax.scan(walk, (start, start), steps)[0][1]


def _unseen(key: jax.Array, values: jax.Array, units: Units, own: jax.Array, numbers: Any) -> Any:
    """What a sample's means would gain from tails that it missed.

    A plain resample understates the error just when a tail came up too seldom. So beyond each
    extreme lies one unseen unit, as under a uniform prior on a rate, and as far out as the extreme
    is from the next row. A constant sample has no extremes, and takes the pool's.
    """

    def extremes(among: jax.Array) -> jax.Array:
        top = jax.lax.top_k(jnp.where(among, jnp.stack([-values, values], axis=1), -jnp.inf), 2)[0]
        return (2 * top[..., 0] - top[..., 1]) * np.array([-1, 1], values.dtype)

    mass = units.mass * own
    ends = extremes(mass > 0)
    ends = jnp.where(ends[:, :1] < ends[:, 1:], ends, extremes(units.mass > 0))
    # What one prior unit adds to a new sample is geometric, with mean 1.
    repeats = jax.lax.clz(jnp.stack(random_words(key, numbers, 0))).astype(values.dtype)
    share = jnp.sum(total_by(units.unit, mass) ** 2)
    return matmul(ends - matmul(values, mass)[:, None], repeats) * share
