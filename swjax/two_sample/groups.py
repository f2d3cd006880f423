"""The adaptive test for two or more groups of one table, and for each pair of them."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import narwhals.stable.v2 as nw
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import as_result, now_or_later, public, short_repr
from swjax.core.numerics import Array
from swjax.core.xp import sort_with_order, unsort
from swjax.inputs import Data, Kinds, check_level
from swjax.inputs.arguments import MOST_DRAWS
from swjax.permutation.design import Design
from swjax.permutation.engine import Outcome, run
from swjax.permutation.plan import Plan, check_settings, level_to_plan_for
from swjax.permutation.several import read_groups
from swjax.permutation.splits import GroupShuffles
from swjax.report import Reported, Texts
from swjax.report.cells import shorten
from swjax.report.notes import change_in_pair
from swjax.report.record import Report
from swjax.report.reported import read_report
from swjax.two_sample.adaptive.columns import Values, measure_columns
from swjax.two_sample.adaptive.parts import parts_of, report_on
from swjax.two_sample.adaptive.several import AgainstTheRest
from swjax.two_sample.adaptive.statistic import Adaptive

MAX_ROWS = 200_000
_PAIRS_SHOWN = 10
_STOP_AFTER = 20  # for a pair, whose p-value matters only if it is small


class _Fields(NamedTuple):
    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array
    pair_pvalues: dict[tuple[Hashable, Hashable], jax.Array]
    view_pvalues: dict[str, jax.Array]
    feature_pvalues: jax.Array
    feature_scores: jax.Array
    feature_names: Texts


class CompareResult(Reported, _Fields):
    """The fields of ``TwoSampleResult``, and what differs. ``summary()`` shows it as a table.

    Attributes:
        pair_pvalues: For each pair of groups in sorted order. The chance that any pair with equal
            laws is at or below a level is at most that level, whatever the other groups are.
        view_pvalues, feature_pvalues, feature_scores, feature_names: As in ``AdaptiveResult``,
            each from the group in which it differs most from the rest.
    """

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:4])

    def verdict(self, report: Report) -> list[str]:
        found = "The groups differ" if self.differs(report.alpha) else "No difference was found"
        pvalues, groups = np.array([*self.pair_pvalues.values()]), [*map(shorten, report.groups)]
        flagged = [
            pair
            for pair in np.argsort(pvalues, stable=True).tolist()
            if pvalues[pair] <= report.alpha
        ]
        counted = f"{len(flagged)} of {len(pvalues)} pairs flagged"
        lines = [f"{found}: p = {float(self.pvalue):.3g}, with {counted}"]
        for pair in flagged[:_PAIRS_SHOWN] if len(groups) > 2 else ():
            first, second = (groups[k] for k in report.pairs[pair])
            said = change_in_pair(report, pair)
            lines.append(f"  {first} and {second}: p = {pvalues[pair]:.3g}. {said}")
        lines += [f"  and {len(flagged) - _PAIRS_SHOWN} more"] * (len(flagged) > _PAIRS_SHOWN)
        if report.smallest_pvalue > report.alpha:
            lines.append(
                "The groups are too small to flag any pair: allowing for the number of pairs, "
                f"none could have a p-value under {min(float(report.smallest_pvalue), 1):.2g}"
            )
        return lines

    def pair_frame(
        self, backend: Any = "pandas", *, group_names: Sequence[str] | None = None
    ) -> Any:
        """A row for each pair of groups and each feature, with the second's mean less the first's.

        The p-value is the pair's. The arguments are those of ``to_frame``.
        """
        report, _ = read_report(self, group_names)
        order = report.order
        first, second = np.array(report.groups)[np.transpose(report.pairs)].repeat(
            len(order), axis=1
        )
        limits = (part[:, order].ravel() for part in report.differences[:3])
        columns = {
            "first": first.tolist(),
            "second": second.tolist(),
            "pvalue": np.repeat([*self.pair_pvalues.values()], len(order)),
            "feature": [*map(report.name_of, order)] * len(report.pairs),
            "difference_of": [
                report.part_of(f, k) for k in range(len(report.pairs)) for f in order
            ],
            **dict(zip(("difference", "low", "high"), limits, strict=True)),
        }
        return nw.from_dict(columns, backend=backend).to_native()

    def significance(self) -> dict[str, Any]:
        return {"pvalue": self.feature_pvalues}


@public
def compare(
    key: jax.Array,
    data: Data,
    by: Any,
    *,
    kinds: Kinds | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    design: Design | None = None,
    stop_after: int | None = None,
) -> CompareResult:
    """Test whether all the groups of a table come from one distribution, and which pairs differ.

    Args:
        data: A table or an array, as for ``adaptive_test``, of at most 200,000 rows.
        by: The name of the column that holds each row's group, or the groups themselves. There
            may be up to 50, and they cannot be traced.
        kinds: As for ``adaptive_test``.
        alpha, stop_after: As for ``sw_test``.
        num_permutations: For the overall test. Pairs get as many more as their adjustment needs.
        design: With column names, or one array each, for ``strata``, ``clusters`` and ``where``.

    Example:
        >>> import jax, swjax
        >>> size = jax.random.normal(jax.random.key(1), (60,)).at[40:].add(3)
        >>> table = {"size": size, "site": ["a"] * 20 + ["b"] * 20 + ["c"] * 20}
        >>> result = swjax.compare(jax.random.key(0), table, "site")
        >>> [pair for pair, pvalue in result.pair_pvalues.items() if pvalue <= 0.05]
        [('a', 'c'), ('b', 'c')]
    """
    alpha, num, stop_after = check_settings(alpha, num_permutations, stop_after)
    alpha = check_level(alpha, num)
    grouped = read_groups(key, data, by, design, kinds, MAX_ROWS)
    count = len(grouped.names)
    plan, of_unit = grouped.plan(range(count), alpha, num, stop_after)
    overall, values = _test(plan, of_unit, num + 1)

    # A pair's test uses only its own rows, so it stays exact when other groups differ.
    pairs, most_true = (
        list(itertools.combinations(range(count), 2)),
        max(math.comb(count - 1, 2), 1),
    )
    plans, found = [plan], [_of_pair(plan, overall)]
    if count > 2:
        longer = min(max(num, math.ceil(5 * most_true / level_to_plan_for(alpha))), MOST_DRAWS)
        planned = [grouped.plan(pair, alpha, longer, _STOP_AFTER) for pair in pairs]
        plans = [own for own, _ in planned]
        found = [_of_pair(plan, _test(*own, num + 1)[0]) for own in planned]
    pvalues, scores = map(xp.stack, zip(*found, strict=True))
    adjusted = _step_down(pvalues, most_true, overall.result.pvalue)
    named = ((grouped.names[first], grouped.names[second]) for first, second in pairs)
    smallest = min(
        own._replace(num_splits=own.layout.num_splits()).smallest_pvalue() for own in plans
    )

    parts, evidence = parts_of(plan, overall)
    groups = Texts(grouped.labels), most_true * smallest, scores
    fitted = values, overall.prepared.state.rows, overall.prepared.order
    report = now_or_later(report_on, plan.for_report(), evidence, *groups, fitted=fitted)
    result = CompareResult(*overall.result, OrderedDict(zip(named, adjusted, strict=True)), **parts)
    return as_result(result).carrying(report)


def _of_pair(plan: Plan, outcome: Outcome) -> tuple[Array, Array]:
    return outcome.result.pvalue, plan.features.largest(outcome.found.details.by_column)


def _test(plan: Plan, of_unit: Array, batch: int) -> tuple[Outcome, Values]:
    """Every choice of groups is padded to the same size, so all share one compilation."""
    values, columns = measure_columns(
        plan.pair, plan.features, len(of_unit), serial=plan.design.serial
    )
    statistic = AgainstTheRest(Adaptive.for_pairs([plan.pair], plan.scheme), plan.scheme.clustered)
    shuffles, settings = GroupShuffles(plan.key, plan.layout, of_unit), (columns, of_unit.max() + 1)
    return run(plan, statistic, values, settings, resampler=shuffles, batch_for=batch), values


@staged()
def _step_down(pvalues: Array, most_true: Array, overall: Array) -> Array:
    """Holm's adjustment, with Shaffer's (1986) gain: once the groups are known to differ, at most
    the pairs among all but one of them can be equal."""
    (ordered, order) = sort_with_order(pvalues[None])
    factors = xp.minimum(np.arange(len(pvalues), 0, -1), most_true).astype(pvalues.dtype)
    adjusted = xp.cummax(ordered * factors, axis=1)
    return xp.minimum(xp.maximum(unsort(adjusted, order)[0], overall), 1)
