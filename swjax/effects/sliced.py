"""An interval for the sliced 1-Wasserstein distance between two populations.

SW_1 is a norm of P - Q, so the estimate is too large by at most the norm of the samples' errors.
It is also a largest gap between means, so it is too small by at most the error of one such gap.
The bootstrap gives the quantiles of both, and holds at P = Q, where that of the estimate fails.

Under strata the same holds within each, but small ones hide the norm of their errors from the
bootstrap. So the lower end is the better of two that need none: the one for the samples compared
whole, which are never farther apart, and a gap on held-out rows.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import bind, compiled
from swjax.core.driver import map_batches, size_batches
from swjax.core.edge import as_result, on_host, public, require, working_in
from swjax.core.numerics import Array
from swjax.core.platforms import runs_on_cpu, sized
from swjax.core.randomness import Purpose, private_key, random_normal
from swjax.core.xp import gather, matmul
from swjax.effects.gaps import Observed, held_out_potential, observe
from swjax.effects.interval import Interval, check_confidence, margin, require_variation
from swjax.effects.resampling import Bootstrap, Units, units_of
from swjax.effects.slices import Sorted, mean_over_slices
from swjax.effects.tails import unseen_errors, unseen_terms
from swjax.inputs import Data, check_count, pad_rows, pool_pair, read_weights, require_same_order
from swjax.permutation.design import Design
from swjax.permutation.plan import Plan, plan_samples
from swjax.wasserstein.directions import MOST_DIRECTIONS

# For a CPU, whose walk is fastest while a batch's errors fit the cache, and for an accelerator.
_BATCH_VALUES, _LARGEST_BATCH = (2**23, 2**27), (256, 1024)
_STEP, _SEGMENT = 8, 32


@public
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
            Clusters may hold rows of both samples. Under strata the distance is the mean of those
            within them.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(2), (2, 200))
        >>> _, low, high = swjax.sliced_wasserstein_interval(jax.random.key(0), x, y + 2)
        >>> bool(1.5 < low < 2 < high < 2.5)
        True
    """
    confidence, num_resamples = check_confidence(confidence, num_resamples)
    num = check_count("num_projections", num_projections, minimum=16, maximum=MOST_DIRECTIONS)
    require_same_order({"x": x, "x_weights": x_weights})
    require_same_order({"y": y, "y_weights": y_weights})
    plan = plan_samples(key, x, y, design, "effect")
    weights = _weights_of(plan, x_weights, y_weights)
    units, strata, valid = units_of(plan.layout, plan.pair.in_x, weights)
    pair = plan.pair.only(units.mass > 0)
    valid &= plan.valid & require_variation(pair.rows, pair.mask, strata.block)
    pool = pool_pair(pair, for_distance=True)
    size, num = len(pool.rows), num if pool.dim > 1 else 1

    with working_in(pool.rows.dtype):
        units = units.padded(size, pool.rows.dtype)
        signed = xp.where(pool.in_x, units.mass, -units.mass)
        data = on_host((plan.key, pool.rows, signed))
        whole = observed = observe(*data, num)
        potentials = [whole.potentials]
        if stratified := plan.design.strata is not None:
            strata = on_host(jax.tree.map(lambda ids: pad_rows(ids, size), strata))
            observed = observe(*data, num, strata.block)
            potentials += [observed.potentials, held_out_potential(*data, num, strata)[None]]
        potentials, whole, observed = on_host((potentials, whole, observed))
        values = xp.concatenate(potentials)
        uneven = x_weights, y_weights, plan.weights, plan.design.clusters, plan.design.strata
        alike = all(part is None for part in uneven)
        unseen = unseen_terms(
            values,
            pool.rows,
            pool.in_x,
            units.mass,
            units.unit,
            units.group,
            pool.is_binary & alike,
        )
        resample = bind(_resample, *data, on_host(units), values, unseen, num=num, alike=alike)

        def batch() -> int:
            most = np.clip(sized(*_BATCH_VALUES) // size, 32, sized(*_LARGEST_BATCH))
            return size_batches(resample, num_resamples, int(most))

        errors = map_batches(resample, num_resamples, batch, "resample")

    def shortfall(found: Observed, gaps: Array) -> Array:
        """The gap's errors are sizes, so one tail of theirs holds both signs."""
        sizes = abs(gaps + found.direction_error * errors.noise[:, None]).max(axis=1)
        return margin(sizes, confidence, tails=1)

    excess = margin(errors.norms + whole.direction_error * errors.noise, confidence)
    above = shortfall(whole, errors.gaps[:, :2])
    estimate, low = observed.estimate, whole.estimate - xp.maximum(excess, above)
    if stratified:
        above = shortfall(observed, errors.gaps[:, 2:4])
        overfit = matmul(values[2] - values[4], signed)
        below = shortfall(observed, errors.gaps[:, 2:])
        low = xp.minimum(xp.maximum(low, estimate - overfit - below), estimate)
    limits = estimate, xp.maximum(low, 0), estimate + above
    valid &= ~pool.drowns(estimate)
    return as_result(Interval(*(pool.restore(xp.where(valid, end, np.nan)) for end in limits)))


def _weights_of(plan: Plan, x_weights: Data, y_weights: Data) -> Array:
    """The weights of the plan's rows. Those of the rows that take no part may be anything."""
    n, m = plan.sizes
    mask = plan.as_given(plan.pair.mask, False)
    weights = [
        read_weights("x_weights", x_weights, n, mask[:n]),
        read_weights("y_weights", y_weights, m, mask[n:]),
    ]
    if plan.weights is None:
        return xp.concatenate(weights)[plan.kept]
    require(
        x_weights is None and y_weights is None,
        "Give the weights either in the design or as x_weights and y_weights, not both.",
    )
    return plan.weights


class _Errors(NamedTuple):
    """For each resample: the norm of its error, its error in each potential's gap, and a standard
    normal for the error of the directions."""

    norms: jax.Array
    gaps: jax.Array
    noise: jax.Array


@compiled("num", "alike")
def _resample(
    key: jax.Array,
    rows: jax.Array,
    signed: jax.Array,
    units: Units,
    potentials: jax.Array,
    unseen: jax.Array,
    numbers: jax.Array,
    num: int,
    alike: bool,
) -> _Errors:
    draw_key, noise_key, tail_key = jax.random.split(private_key(key, Purpose.INTERVAL), 3)
    errors = jnp.sign(signed)[:, None] * Bootstrap(draw_key, units).draw(numbers, alike)
    errors = jax.lax.optimization_barrier(errors)
    norms = mean_over_slices(partial(_norms, errors), key, rows, signed != 0, num, len(numbers))
    tails = unseen_errors(tail_key, unseen, numbers)
    return _Errors(
        jnp.hypot(norms, abs(tails[:2]).max(axis=0)),
        (matmul(potentials, errors) + tails).T,
        random_normal(noise_key, numbers, 0).astype(rows.dtype),
    )


def _norms(errors: jax.Array, slices: Sorted) -> jax.Array:
    """(slices, resamples) the area under the errors' running sum, as a walk along the values."""

    def walk(state: tuple[jax.Array, jax.Array], step: tuple) -> tuple[tuple, None]:
        height, area = state
        for row, gap in zip(*step, strict=True):
            height += gather(errors, row)
            area += abs(height) * gap[..., None]
        return (height, area), None

    if runs_on_cpu():
        steps = tuple(part.T.reshape(-1, _STEP, len(part)) for part in slices)
        start = jnp.zeros((len(slices.order), errors.shape[1]), errors.dtype)
        return jax.lax.scan(walk, (start, start), steps)[0][1]
    # An accelerator walks all segments at once, from the heights that their totals give.
    segments = tuple(jnp.moveaxis(part.reshape(len(part), -1, _SEGMENT), 2, 0) for part in slices)
    totals = reduce(jnp.add, (gather(errors, row) for row in segments[0]))
    return walk((jnp.cumsum(totals, axis=1) - totals, 0 * totals), segments)[0][1].sum(axis=1)
