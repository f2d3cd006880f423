"""The two-sample test whose statistic is W1σ."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from swjax.directions import orthogonal_directions
from swjax.inputs import (
    Data,
    Pool,
    check_choice,
    check_key,
    check_positive,
    is_traced,
    pool_samples,
)
from swjax.permutation.bits import unpack
from swjax.permutation.decision import decide
from swjax.permutation.labels import Splits, plan_splits
from swjax.results import short_repr
from swjax.smooth.estimate import MAX_DIM, Shape
from swjax.smooth.refinement import check_resolution, fixed_shape, refine
from swjax.smooth.sliced import sliced_norm
from swjax.smooth.solver import (
    RESAMPLE_SLACK,
    is_accurate,
    lay_out,
    normalise_sigma,
    resampled_norms,
)
from swjax.smooth.weights import Contrast, bootstrap_counts

MIN_BOOTSTRAP_ROWS = 10

# Every split needs a solve, so these grids are small, and above three dimensions there is none.
_PERMUTATION_CELLS = {1: 256, 2: 32, 3: 24}
_NUM_DIRECTIONS = 128
_BATCH_WEIGHTS = 2**25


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

    Example:
        >>> import jax, swjax
        >>> x = jax.random.normal(jax.random.key(0), (200,))
        >>> result = swjax.smooth_w1_test(jax.random.key(1), x, x + 0.5, 1.0)
        >>> round(float(result.statistic), 2), bool(result.reject)
        (0.5, True)
    """
    key, pool = check_key(key), pool_samples(x, y)
    sigma = normalise_sigma(pool, check_positive("sigma", sigma))
    check_choice("calibration", calibration, ("permutation", "bootstrap"))
    splits, alpha = plan_splits(pool.n, pool.m, num_permutations, alpha)
    if calibration == "permutation":
        shape = _permutation_shape(pool, resolution)
        return _permutation_test(key, pool, sigma, alpha, splits, shape)
    if min(pool.n, pool.m) < MIN_BOOTSTRAP_ROWS:
        raise ValueError(
            f"calibration='bootstrap' needs at least {MIN_BOOTSTRAP_ROWS} rows in each sample to "
            f"hold its level, but x has {pool.n} and y has {pool.m}. Use calibration='permutation'."
        )
    test = partial(bootstrap_test, key, pool, sigma, alpha, splits.num_permutations)
    return refine(test, pool, sigma, resolution, start_small=not is_traced(key, alpha))


def _permutation_shape(pool: Pool, resolution: Any) -> Shape | None:
    """A grid chosen from the shapes alone, or None to use projections."""
    cells = check_resolution(resolution, pool.dim) or _PERMUTATION_CELLS.get(pool.dim)
    if isinstance(cells, int) and pool.dim > MAX_DIM:
        raise ValueError(
            f"A grid has at most {MAX_DIM} axes, but the dimension is {pool.dim}. Leave out "
            "resolution, or give a tuple with the cells on each axis that the data span."
        )
    return None if cells is None else fixed_shape(cells, pool.dim, pool.n + pool.m)


@partial(jax.jit, static_argnames=("splits", "shape"))
def _permutation_test(
    key: jax.Array,
    pool: Pool,
    sigma: jax.Array,
    alpha: jax.Array,
    splits: Splits,
    shape: Shape | None,
) -> SmoothTestResult:
    shuffle_key, label_key, direction_key = jax.random.split(key, 3)
    contrast = Contrast(pool.n, pool.m)
    # Row order carries the labels, and the choice of axes breaks ties by it.
    order = jax.random.permutation(shuffle_key, pool.n + pool.m)
    points, labels = pool.points[order], splits.packed(label_key)

    def weights(row: jax.Array) -> jax.Array:
        return contrast.of_labels(unpack(row, len(points))[order])

    def on_projections() -> tuple[jax.Array, jax.Array, jax.Array]:
        num = _NUM_DIRECTIONS if pool.dim > 1 else 1
        directions = orthogonal_directions(direction_key, num, pool.dim)
        norms, rounding = jax.lax.map(
            lambda row: sliced_norm(points, sigma, directions, weights(row)),
            labels,
            batch_size=min(len(labels), max(1, _BATCH_WEIGHTS // len(points))),
        )
        return norms, rounding.max(), jnp.array(False)

    if shape is None:
        norms, rounding, is_distance = on_projections()
    else:
        solver = lay_out(points, sigma, shape, RESAMPLE_SLACK)

        def on_grid() -> tuple[jax.Array, jax.Array, jax.Array]:
            estimates = jax.lax.map(lambda row: solver.norm(weights(row)), labels)
            observed = jax.tree.map(lambda values: values[0], estimates)
            return estimates.value, jnp.zeros_like(sigma), is_accurate(solver, observed, shape)

        norms, rounding, is_distance = jax.lax.cond(solver.fits, on_grid, on_projections)
    return _decide(pool, norms, rounding, is_distance, alpha, exact=splits.exact)


@partial(jax.jit, static_argnames=("num_resamples", "shape"))
def bootstrap_test(
    key: jax.Array, pool: Pool, sigma: jax.Array, alpha: jax.Array, num_resamples: int, shape: Shape
) -> SmoothTestResult:
    """The pooled bootstrap at any sample size, for checked inputs in normalised units."""
    contrast, num_rows = Contrast(pool.n, pool.m), pool.n + pool.m
    solver = lay_out(pool.points, sigma, shape, RESAMPLE_SLACK)

    def draw(key: jax.Array) -> jax.Array:
        first, second = jax.random.split(key)
        return contrast.of_counts(
            bootstrap_counts(first, pool.n, num_rows), bootstrap_counts(second, pool.m, num_rows)
        )

    observed = solver.norm(contrast.observed())
    resampled = resampled_norms(key, solver, draw, num_resamples)
    accurate = is_accurate(solver, observed, shape)
    accurate &= is_accurate(solver, resampled, shape, RESAMPLE_SLACK)
    norms = jnp.where(accurate, jnp.append(observed.value, resampled.value), jnp.nan)
    return _decide(pool, norms, 0.0, accurate, alpha, exact=False)


def _decide(
    pool: Pool,
    norms: jax.Array,
    rounding: Any,
    is_distance: jax.Array,
    alpha: jax.Array,
    *,
    exact: bool,
) -> SmoothTestResult:
    total = Contrast(pool.n, pool.m).total
    # Splits that differ by duplicate rows are summed in another order, and must still tie.
    tolerance = (rounding + 1e-5 * norms.max()) / total
    result = decide(norms / total, alpha, tolerance=tolerance, exact=exact, restore=pool.restore)
    return SmoothTestResult(**result._asdict(), is_distance=is_distance & ~jnp.isnan(result.pvalue))
