"""The two-sample test whose statistic is W1σ."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, on_host, public, require, short_repr, working_in
from swjax.core.numerics import Array
from swjax.inputs import Data, Pool, check_choice, check_level, check_positive
from swjax.permutation.design import Design, check_design
from swjax.permutation.draws import shuffle_order
from swjax.permutation.engine import Outcome, run
from swjax.permutation.plan import Plan, plan_test
from swjax.permutation.splits import OfLayout
from swjax.permutation.statistic import Statistic
from swjax.smooth.cloud import Cloud, is_lost_in_rounding, pool_cloud
from swjax.smooth.estimate import MAX_DIM, TOLERANCE, Estimate, Resolution, Shape
from swjax.smooth.refinement import check_resolution, fixed_shape, refine
from swjax.smooth.sliced import SlicedNorm
from swjax.smooth.solver import RESAMPLE_SLACK, is_accurate, lay_out
from swjax.smooth.statistics import GridNorm, GridOrSliced, PooledBootstrap

MIN_BOOTSTRAP_ROWS = 10

# Every split needs a solve, so these grids are small, and above three dimensions there is none.
_PERMUTATION_CELLS = {1: 256, 2: 32, 3: 24}


class SmoothTestResult(NamedTuple):
    """The fields of ``TwoSampleResult``, and one more.

    Attributes:
        is_distance: Whether the statistic is W1σ to the accuracy of ``smooth_w1``. If not, it
            is W1σ on a coarser grid, or the mean of W1σ over projections. The p-value is
            valid either way.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array
    is_distance: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


@public
def smooth_w1_test(
    key: jax.Array,
    x: Data,
    y: Data,
    sigma: ArrayLike,
    *,
    calibration: str = "permutation",
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    resolution: int | Sequence[int] | None = None,
    design: Design | None = None,
    stop_after: int | None = None,
) -> SmoothTestResult:
    """Test whether two samples come from one distribution, by their smooth W1 distance.

    Args:
        sigma: The standard deviation of the smoothing, in the data's units.
        calibration: ``"permutation"`` is exact for any data. Its statistic is W1σ in up to
            three dimensions, and the mean of W1σ over projections above that or where the grid
            cannot hold the data. ``"bootstrap"`` draws both samples from the pool with
            replacement. It is asymptotic, needs 10 rows in each sample, and refuses where
            ``smooth_w1`` does.
        num_permutations: The number of permutations, or of bootstrap resamples.
        resolution: The grid, as in ``smooth_w1``. Giving one makes the permutation test use
            W1σ itself in four and five dimensions too.
        alpha, design, stop_after: As for ``sw_test``. The bootstrap redraws single rows, so its
            design may have only ``where`` and ``serial``.

    Example:
        >>> import jax, swjax
        >>> x = jax.random.normal(jax.random.key(0), (200,))
        >>> result = swjax.smooth_w1_test(jax.random.key(1), x, x + 0.5, 1.0)
        >>> round(float(result.statistic), 2), bool(result.reject)
        (0.5, True)
    """
    sigma = check_positive("sigma", sigma)
    check_choice("calibration", calibration, ("permutation", "bootstrap"))
    if calibration == "bootstrap":
        _require_free_rows(check_design(design))
    plan = plan_test(key, x, y, design, alpha, num_permutations, stop_after)
    pool, cloud = pool_cloud(plan.pair, sigma)
    if calibration == "permutation":
        return as_result(_by_permutation(plan, pool, cloud, resolution))
    plan = plan._replace(valid=plan.valid & _has_enough_rows(pool))
    return as_result(by_bootstrap(plan, pool, cloud, resolution))


def _by_permutation(
    plan: Plan, pool: Pool, cloud: Cloud, resolution: Resolution
) -> SmoothTestResult:
    """The statistic is chosen without the labels, so the test is exact with either."""
    shape, sliced = _permutation_shape(pool, resolution), SlicedNorm(pool.dim)
    statistic: Statistic = sliced
    if shape is not None:
        with working_in(pool.rows.dtype):
            fits = on_host(_fits(on_host(plan.key), cloud, shape))
        if not xp.surely(~fits):
            statistic = (
                GridNorm(shape) if xp.surely(fits) else GridOrSliced(GridNorm(shape), sliced)
            )
    outcome = _run(plan, statistic, pool, cloud)
    is_distance = outcome.result.pvalue > 0  # and so not NaN
    is_distance &= shape is not None and _is_distance(outcome, pool, cloud, shape)
    return SmoothTestResult(*outcome.result, is_distance)


def by_bootstrap(plan: Plan, pool: Pool, cloud: Cloud, resolution: Resolution) -> SmoothTestResult:
    """The pooled bootstrap, at any sample size. Resamples are never enumerated."""
    plan = plan._replace(enumerated=np.False_, alpha=check_level(plan.alpha, plan.num_permutations))

    def on_grid(shape: Shape) -> SmoothTestResult:
        outcome = _run(plan, GridNorm(shape), pool, cloud, PooledBootstrap(plan.key, plan.layout))
        statistic, pvalue, reject, critical, null = outcome.result
        sound = _is_distance(outcome, pool, cloud, shape) & (pvalue > 0)
        sound &= is_accurate(_solves(outcome, slice(1, None)), shape, RESAMPLE_SLACK)
        statistic, pvalue, critical, null = (
            xp.where(sound, part, np.nan) for part in (statistic, pvalue, critical, null)
        )
        return SmoothTestResult(statistic, pvalue, reject & sound, critical, null, sound)

    return refine(on_grid, cloud, resolution, start_small=True)


def _run(
    plan: Plan, statistic: Statistic, pool: Pool, cloud: Cloud, resampler: OfLayout | None = None
) -> Outcome:
    return run(
        plan,
        statistic,
        pool.rows,
        cloud.sigma,
        resampler=resampler,
        restore=pool.restore,
        imprecise=pool.imprecise,
    )


def _is_distance(outcome: Outcome, pool: Pool, cloud: Cloud, shape: Shape) -> Array:
    """Whether the observed statistic is W1σ to the accuracy of ``smooth_w1``."""
    observed = _solves(outcome, slice(1))
    blurred = is_lost_in_rounding(observed.value[0], TOLERANCE[len(shape)], cloud, pool.imprecise)
    return is_accurate(observed, shape) & ~blurred


def _solves(outcome: Outcome, splits: slice) -> Estimate:
    """These splits' values and errors, with zeros for those after an early stop."""
    values, errors = outcome.found.values, cast(jax.Array, outcome.found.by_split)[:, 0]
    return Estimate(*(xp.where(outcome.seen, part, 0)[splits] for part in (values, errors)))


def _permutation_shape(pool: Pool, resolution: Resolution) -> Shape | None:
    """A grid chosen from the shapes alone, or None to use projections."""
    cells = check_resolution(resolution, pool.dim) or _PERMUTATION_CELLS.get(pool.dim)
    if isinstance(cells, int) and pool.dim > MAX_DIM:
        raise ValueError(
            f"A grid has at most {MAX_DIM} axes, but the dimension is {pool.dim}. Leave out "
            "resolution, or give a tuple with the cells on each axis that the data span."
        )
    return None if cells is None else fixed_shape(cells, pool.dim, len(pool.rows))


@compiled("shape")
def _fits(key: jax.Array, cloud: Cloud, shape: Shape) -> jax.Array:
    # Row order carries the labels, and the choice of axes breaks ties by it.
    order = shuffle_order(key, cloud.mask)
    return lay_out(cloud._replace(rows=cloud.rows[order], mask=cloud.mask[order]), shape).fits


def _require_free_rows(design: Design) -> None:
    require(
        not design.paired and design.strata is None and design.clusters is None,
        "calibration='bootstrap' redraws single rows from the whole pool, so it cannot respect "
        "pairs, strata or clusters. Use calibration='permutation'.",
    )


def _has_enough_rows(pool: Pool) -> Array:
    return require(
        (pool.n >= MIN_BOOTSTRAP_ROWS) & (pool.m >= MIN_BOOTSTRAP_ROWS),
        f"calibration='bootstrap' needs at least {MIN_BOOTSTRAP_ROWS} rows in each sample to "
        f"hold its level, but x has {pool.n} and y has {pool.m}. Use calibration='permutation'.",
    )
