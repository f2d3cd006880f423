"""A test of each column, with control of the false discovery rate."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.inputs import Data, as_result
from swjax.labels import Labels, take
from swjax.numerics import matmul, namespace, numpy_or_jit, standard_promotion
from swjax.permutation.design import Design
from swjax.permutation.family import Family, run_family
from swjax.permutation.plan import check_settings, plan_samples
from swjax.permutation.statistic import Shuffled
from swjax.report import Reported, Texts, describe
from swjax.results import short_repr
from swjax.sorting import sort_with_order, unsort
from swjax.two_sample.adaptive.algorithm import MAX_ROWS
from swjax.two_sample.adaptive.columns import measure_columns
from swjax.two_sample.adaptive.evidence import PILOT, evidence_of, measure_scales, powers_of
from swjax.two_sample.adaptive.shapes import SHAPE_WEIGHTS, shapes

# Among thousands of columns a shift is by far the commonest change, and has little power to spare.
_WEIGHTS = np.r_[0.8, 0.1, 0.1 * SHAPE_WEIGHTS[2:] / SHAPE_WEIGHTS[2:].sum()].tolist()
_DEFAULT_DRAWS = 2**30  # rows times permutations
_MOST_BY_DEFAULT = 999_999


class _Fields(NamedTuple):
    pvalues: jax.Array
    qvalues: jax.Array
    effect_sizes: jax.Array
    statistics: jax.Array
    feature_names: Texts


class FeatureResult(Reported, _Fields):
    """An entry for each feature. ``summary()`` shows them as a table.

    Attributes:
        pvalues: Each is exact, and not adjusted for the others.
        qvalues: Benjamini and Hochberg's. Of the features at or below a level, at most that share
            are false discoveries on average.
        effect_sizes: The W1 distance between the samples, in standard deviations.
        statistics: The log of one plus the evidence for a change.
        feature_names: The column names, if the samples were tables; otherwise empty.
    """

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:3])

    def verdict(self, alpha: float) -> str:
        found, total = np.sum(np.asarray(self.qvalues) <= alpha), len(self.qvalues)
        return f"{found:,} of {total:,} features differ, at a false discovery rate of {alpha:g}"

    def significance(self) -> dict[str, Any]:
        return {"pvalue": self.pvalues, "qvalue": self.qvalues}


@standard_promotion
def feature_tests(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    num_permutations: int | None = None,
    design: Design | None = None,
    stop_after: int | None = 20,
) -> FeatureResult:
    """Test each column for any change in its distribution: location, spread, shape or gaps.

    Args:
        x, y: Arrays or tables, as for ``adaptive_test``.
        num_permutations: The most splits for a column. By default 999,999, so that p-values
            reach 1e-6; beyond 1,000 rows fewer, but never under 999 or 100 for each feature.
        design: As for ``sw_test``.
        stop_after: A column stops once this many splits reach its observed statistic.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 50, 4))
        >>> result = swjax.feature_tests(jax.random.key(0), x, y.at[:, 2].multiply(3))
        >>> (result.qvalues <= 0.05).tolist()
        [False, False, True, False]
    """
    most = _MOST_BY_DEFAULT if num_permutations is None else num_permutations
    alpha, most, stop_after = check_settings(0.05, most, stop_after)
    plan = plan_samples(key, x, y, design, tables=True, max_rows=MAX_ROWS)
    pair, features = plan.pair, plan.features
    if num_permutations is None:
        wanted = max(_DEFAULT_DRAWS // sum(plan.sizes), 1000, 100 * len(features.kinds))
        most = min(most, wanted - 1)
    plan = plan.for_test(alpha, most, stop_after)

    owners = features.owners[features.owners >= 0].astype(np.int32)
    scores = measure_columns(pair, plan.capacity)[0].scores
    evidence, pvalues = run_family(plan, Columnwise(plan.scheme.free), scores, owners)
    xp = namespace(pvalues, plan.valid)
    report = describe(pair, features, pair.members(), "xy")
    found = pvalues, _qvalues(pvalues), report.sizes, xp.log1p(evidence / np.bincount(owners))
    result = FeatureResult._make([*(xp.where(plan.valid, v, xp.nan) for v in found), report.names])
    return as_result(result).carrying(report)


@numpy_or_jit()
def _qvalues(pvalues: Any) -> Any:
    xp, count = namespace(pvalues), len(pvalues)
    ordered, order = sort_with_order(pvalues[None])
    ratios = ordered * (count / np.arange(1, count + 1)).astype(pvalues.dtype)
    return unsort(xp.minimum.accumulate(ratios[:, ::-1], axis=1)[:, ::-1], order)[0]


@dataclass(frozen=True)
class Columnwise(Family):
    """The evidence in the ``shapes`` of each column's normal scores."""

    free: bool
    ignores_order = True

    @property
    def pilot(self) -> int:  # type: ignore[override]
        return 0 if self.free else PILOT

    def prepare(self, key: jax.Array, pooled: Shuffled, settings: None) -> Shuffled:
        return pooled._replace(rows=pooled.rows.T, share=pooled.share.astype(pooled.rows.dtype))

    def terms(self, state: Shuffled, labels: Labels, columns: jax.Array) -> jax.Array:
        slices = shapes(take(state.rows, columns.clip(0))).reshape(-1, len(state.real))
        count = state.real.sum().astype(slices.dtype)
        slices = (slices - matmul(slices, state.real / count)[:, None]) * state.real
        gaps = matmul(slices, labels.in_x() - state.share[:, None])
        pilot = None if self.free else gaps[:, :PILOT]
        scales = measure_scales(0, powers_of(slices), count, state.share.sum() / count, pilot)
        evidence = evidence_of(scales.squared_scores(gaps[:, self.pilot :]))
        by_shape = evidence.reshape(len(_WEIGHTS), len(columns), -1)
        total: Any = sum(weight * shape for weight, shape in zip(_WEIGHTS, by_shape, strict=True))
        return total

    def nanoseconds(self, size: int) -> float:
        return 30 + size / 3
