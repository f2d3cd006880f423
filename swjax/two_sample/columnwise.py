"""A test of each column, with control of the false discovery rate."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import as_result, nan_unless, now_or_later, public, require, short_repr
from swjax.core.labels import Labels
from swjax.core.numerics import Array
from swjax.core.xp import gather, matmul, sort_with_order, unsort
from swjax.inputs import Data, Kinds
from swjax.inputs.arguments import MOST_DRAWS
from swjax.permutation.design import Design
from swjax.permutation.family import Family, run_family
from swjax.permutation.plan import Plan, Scheme, check_settings, plan_samples
from swjax.permutation.statistic import Shuffled
from swjax.report import Reported, Texts, describe
from swjax.report.profiles import Profiles, profile_columns
from swjax.report.record import Report
from swjax.report.study import Study
from swjax.two_sample.adaptive import crossovers
from swjax.two_sample.adaptive.algorithm import MAX_ROWS
from swjax.two_sample.adaptive.columns import score_columns
from swjax.two_sample.adaptive.evidence import (
    PILOT,
    evidence_of,
    measure_scales,
    powers_of,
)
from swjax.two_sample.adaptive.shapes import SHARES, shapes

# Among thousands of columns a shift is by far the commonest change, and has little power to spare.
_WEIGHTS = ([0.8, 0.1, 0.05, 0.05] @ SHARES).tolist()
_CROSSING_WEIGHTS = 0.4, 0.1
_DEFAULT_DRAWS = 2**30  # rows times permutations
_MOST_BY_DEFAULT = 999_999
_RATE = 0.05  # The permutations must be enough to flag one feature at this false discovery rate.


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
        effect_sizes: The W1 distance between the samples, in robust standard deviations.
        statistics: The log of one plus the evidence for a change.
        feature_names: The column names, if the samples were tables; otherwise empty.
    """

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:3])

    def verdict(self, report: Report) -> list[str]:
        alpha, smallest = float(report.alpha), float(report.smallest_pvalue)
        found, total = np.sum(np.asarray(self.qvalues) <= alpha), len(self.qvalues)
        verdict = f"{found:,} of {total:,} features differ, at a false discovery rate of {alpha:g}"
        stuck = np.sum((np.asarray(self.pvalues) < 1.01 * smallest) & (self.qvalues > alpha))
        floor = (
            f"Another {stuck:,} have the smallest p-value that these splits allow, "
            f"{smallest:.3g}, which is too large to flag them"
        )
        return [verdict, floor] if stuck else [verdict]

    def differs(self, alpha: float | Array) -> bool:
        return bool(np.any(np.asarray(self.qvalues) <= alpha))

    def significance(self) -> dict[str, Any]:
        return {"pvalue": self.pvalues, "qvalue": self.qvalues}


@public
def feature_tests(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    kinds: Kinds | None = None,
    num_permutations: int | None = None,
    design: Design | None = None,
    stop_after: int | None = 20,
) -> FeatureResult:
    """Test each column for any change in its distribution: location, spread, shape or gaps.

    Args:
        x, y, kinds: Arrays or tables and what they hold, as for ``adaptive_test``.
        num_permutations: The most splits for a column. By default 999,999, so that p-values
            reach 1e-6; beyond 1,000 rows fewer, but never under 999 or 100 for each feature.
            Fewer than 20 for each feature could not flag one, and are refused.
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
    _, most, stop_after = check_settings(_RATE, most, stop_after)
    plan = plan_samples(
        key, x, y, design, "features", tables=True, kinds=kinds, max_rows=MAX_ROWS, can_tilt=True
    )
    pair, features, count = plan.pair, plan.features, len(plan.features.kinds)
    needed = round(count / _RATE) - 1
    if num_permutations is None:
        wanted = max(_DEFAULT_DRAWS // sum(plan.sizes), 1000, 100 * count)
        most = min(max(min(most, wanted - 1), needed), MOST_DRAWS)
    plan = plan.for_test(None, most, stop_after)
    enough = require(
        (most >= needed) | (plan.num_splits <= most + 1),
        f"With num_permutations={most:,} the smallest p-value is {1 / (most + 1):.3g}, so one of "
        f"{count:,} features could never be flagged at a false discovery rate of {_RATE}. Use "
        f"num_permutations of at least {needed:,}, or leave it out. The limit is {MOST_DRAWS:,}.",
    )
    plan = plan._replace(valid=plan.valid & enough)

    owners = features.owners[features.owners >= 0].astype(np.int32)
    scores = score_columns(pair, plan.capacity)
    evidence, pvalues = run_family(plan, Columnwise(plan.scheme), scores, owners)
    smallest = xp.maximum(plan.smallest_pvalue(), 1 / (most + 1))
    shown = plan.described()
    profiles = profile_columns(shown.pair, shown.features, Study.of(shown))
    report = now_or_later(
        _report_on, plan.for_report(), pvalues, evidence, smallest, profiles=profiles
    )
    sizes = features.largest(profiles.sizes)
    found = pvalues, _qvalues(pvalues), sizes.max(axis=1), xp.log1p(evidence / np.bincount(owners))
    names = Texts(map(str, features.names or ()))
    return as_result(FeatureResult(*nan_unless(plan.valid, found), names)).carrying(report)


def _report_on(
    plan: Plan,
    pvalues: np.ndarray,
    evidence: np.ndarray,
    smallest: float,
    profiles: Profiles | None = None,
) -> Report:
    return describe(plan, pvalues, evidence, profiles=profiles)._replace(smallest_pvalue=smallest)


@staged()
def _qvalues(pvalues: Array) -> Array:
    count = len(pvalues)
    ordered, order = sort_with_order(pvalues[None])
    ratios = ordered * (count / np.arange(1, count + 1)).astype(pvalues.dtype)
    return unsort(xp.cummin(ratios[:, ::-1], axis=1)[:, ::-1], order)[0]


class _State(NamedTuple):
    """``scores`` and ``within`` are (columns, N). The last two fields serve only under strata."""

    scores: jax.Array
    mask: jax.Array
    share: jax.Array
    within: jax.Array | None = None
    signs: jax.Array | None = None


@dataclass(frozen=True)
class Columnwise(Family):
    """The evidence in the ``shapes`` of each column's normal scores, and in their crossovers."""

    scheme: Scheme

    @property
    def ignores_order(self) -> bool:  # type: ignore[override]
        return not self.scheme.crossing

    @property
    def pilot(self) -> int:  # type: ignore[override]
        return 0 if self.scheme.free else PILOT

    def init(self, key: jax.Array, pooled: Shuffled, settings: None) -> _State:
        state = _State(pooled.rows.T, pooled.mask, pooled.share.astype(pooled.rows.dtype))
        if not self.scheme.crossing:
            return state
        within = crossovers.within_strata(pooled.rows, pooled).T
        return state._replace(within=within, signs=crossovers.stratum_signs(pooled))

    def terms(self, state: _State, labels: Labels, columns: jax.Array) -> jax.Array:
        slices = shapes(gather(state.scores, columns.clip(0)))
        if state.signs is not None:
            crossed = crossovers.crossover_slices(
                gather(state.within, columns.clip(0)), state.signs
            )
            slices = jnp.concatenate([slices, crossed])
        slices, count = slices.reshape(-1, len(state.mask)), state.mask.sum().astype(slices.dtype)
        slices = (slices - matmul(slices, state.mask / count)[:, None]) * state.mask
        gaps = matmul(slices, labels.in_x() - state.share[:, None])
        pilot = gaps[:, :PILOT] if self.pilot else None
        scales = measure_scales(0, powers_of(slices), count, state.share.sum() / count, pilot)
        squares = scales.squared_scores(gaps).reshape(-1, len(columns), gaps.shape[1])

        weights, evidence = _WEIGHTS, list(evidence_of(squares[: len(_WEIGHTS)]))
        if state.signs is not None:
            evidence += list(evidence_of(crossovers.crossover_squares(squares[len(weights) :])))
            weights = [*weights, *_CROSSING_WEIGHTS]
        total: Any = sum(weight * own for weight, own in zip(weights, evidence, strict=True))
        return total[:, self.pilot :]
