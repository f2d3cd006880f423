"""The maximum mean discrepancy test of Gretton et al. (2012), calibrated by permutation."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core.edge import public
from swjax.core.labels import Labels
from swjax.core.numerics import Array
from swjax.core.sorting import median_of_positive
from swjax.core.xp import matmul
from swjax.inputs import Data, check_choice, check_positive, pad_columns
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.engine import run_test
from swjax.permutation.plan import plan_test
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic
from swjax.two_sample.pairwise import ADVICE, each_pair_once, squared_distances_among

MAX_ROWS = 10_000
# Rows are under 1 in size. Raised by this, their squares use the whole range of float32.
_HEADROOM = 2.0**48
_BANDS, _FEWEST_IN_BANDS = 4, 640


@public
def mmd_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    kernel: str = "gaussian",
    bandwidth: ArrayLike | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    design: Design | None = None,
    stop_after: int | None = None,
) -> TwoSampleResult:
    """Test whether ``x`` and ``y`` come from one distribution, by the plug-in MMD².

    Args:
        key: A PRNG key, for the permutations.
        x, y: Samples of shape (n, d) and (m, d), with n + m at most 10,000.
        kernel: ``"linear"`` for x·y, ``"gaussian"`` for exp(-‖x-y‖²/2h²), or ``"laplace"``
            for exp(-‖x-y‖/h), with Euclidean norms.
        bandwidth: h, in the data's units. By default the median of the positive distances
            between pooled rows.
        alpha, num_permutations, design, stop_after: As for ``sw_test``.

    Example:
        >>> import jax, swjax
        >>> swjax.mmd_test(jax.random.key(0), [1, 1, 1, 1], [3, 3, 3, 3], kernel="linear")
        TwoSampleResult(statistic=4, pvalue=0.02857, reject=True, ...)
    """
    kernel = check_choice("kernel", kernel, ("linear", "gaussian", "laplace"))
    if kernel == "linear" and bandwidth is not None:
        raise ValueError("The linear kernel has no bandwidth; leave it out.")
    plan = plan_test(
        key, x, y, design, alpha, num_permutations, stop_after,
        max_rows=MAX_ROWS, advice=ADVICE, can_tilt=True,
    )  # fmt: skip
    pool = plan.pool()
    run = partial(
        run_test, plan, rows=pad_columns(pool.rows, len(pool.rows)), imprecise=pool.imprecise
    )
    tilted = plan.scheme.tilted
    if kernel == "linear":
        return run(MeanGap(tilted), restore=lambda gaps: pool.restore(gaps) ** 2)
    if bandwidth is not None:
        bandwidth = pool.normalise(check_positive("bandwidth", bandwidth))
    return run(SquaredMMD(kernel, tilted), settings=bandwidth)


@dataclass(frozen=True)
class SquaredMMD(Statistic):
    """The quadratic form of the kernel matrix in the difference of the two measures."""

    kernel: str
    tilted: bool
    degree = 2.0

    def init(self, key: jax.Array, pooled: Shuffled, bandwidth: Array) -> tuple:
        rows, both = pooled.rows * _HEADROOM, pooled.mask[:, None] & pooled.mask
        distances = jnp.where(both, jnp.sqrt(squared_distances_among(rows, pooled.mask)), 0)
        if bandwidth is None:
            width = median_of_positive(each_pair_once(distances))
        else:
            width = bandwidth * _HEADROOM
        scaled = distances / jnp.maximum(width, jnp.finfo(rows.dtype).tiny)
        # Less 1, so that a wide kernel keeps its digits.
        gram = jnp.expm1(-(scaled**2) / 2 if self.kernel == "gaussian" else -scaled)
        # The weights sum to zero, so centring changes no statistic; it keeps partial sums small.
        count = pooled.mask.sum().astype(rows.dtype)
        means = gram.sum(axis=1) / count
        gram = jnp.where(both, gram - means - means[:, None] + means.sum() / count, 0)
        # The matrix is symmetric, so a band of rows counts what lies beyond its own block twice.
        step = len(gram) // (_BANDS if len(gram) >= _FEWEST_IN_BANDS else 1)
        bands = [gram[start : start + step, start:] for start in range(0, len(gram), step)]
        twice = 1 + (np.arange(len(gram)) >= step).astype(gram.dtype)
        bands = [band * twice[: band.shape[1]] for band in bands]
        return bands, jnp.abs(gram).sum() / count**2, _share_of(pooled, self.tilted)

    def evaluate(self, state: tuple, labels: Labels) -> Evaluation:
        bands, typical, share = state
        signed = jnp.subtract(*labels.weights(typical.dtype, share))
        products = jnp.concatenate([matmul(band, signed[-band.shape[1] :]) for band in bands])
        values = jnp.maximum(jnp.sum(signed * products, axis=0), 0)
        sum_error = 8 * typical * (1 / labels.n[0] + 1 / labels.m[0]) ** 0.5
        return Evaluation(values, jnp.finfo(values.dtype).eps * (sum_error + 32 * values[0]))


@dataclass(frozen=True)
class MeanGap(Statistic):
    """The distance between the means, whose square is the linear kernel's MMD²."""

    tilted: bool
    degree = 1.0

    def init(self, key: jax.Array, pooled: Shuffled, settings: None) -> tuple:
        rows = jnp.where(pooled.mask[:, None], pooled.rows - pooled.rows[0], 0)
        typical = jnp.sqrt(jnp.sum(pooled.rows**2) / pooled.mask.sum())
        return rows.T, typical, _share_of(pooled, self.tilted)

    def evaluate(self, state: tuple, labels: Labels) -> Evaluation:
        columns, typical, share = state
        gaps = matmul(columns, jnp.subtract(*labels.weights(columns.dtype, share)))
        values = jnp.linalg.norm(gaps, axis=0)
        return Evaluation(values, jnp.finfo(values.dtype).eps * (4 * typical + 16 * values[0]))


def _share_of(pooled: Shuffled, tilted: bool) -> jax.Array | None:
    return pooled.share.astype(pooled.rows.dtype) if tilted else None
