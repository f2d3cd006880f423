"""The adaptive test for two or more groups of one table, and for each pair of them."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import as_result, public, short_repr
from swjax.core.xp import sort_with_order, unsort
from swjax.inputs import Data, Kinds, check_level
from swjax.inputs.arguments import MOST_DRAWS
from swjax.permutation.design import Design
from swjax.permutation.engine import Outcome, run
from swjax.permutation.ids import has_dependent_rows
from swjax.permutation.plan import check_settings, level_to_plan_for
from swjax.permutation.several import Grouped, read_groups
from swjax.permutation.splits import GroupShuffles
from swjax.report import Reported, Texts, describe, name_of_group
from swjax.report.cells import shorten
from swjax.two_sample.adaptive.columns import measure_columns
from swjax.two_sample.adaptive.parts import parts_of
from swjax.two_sample.adaptive.several import AgainstTheRest
from swjax.two_sample.adaptive.statistic import Adaptive

MAX_ROWS = 200_000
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

    def verdict(self, alpha: float) -> str:
        found = "The groups differ" if self.differs(alpha) else "No difference was found"
        pairs = sorted(jax.device_get(self.pair_pvalues).items(), key=lambda pair: pair[1])
        flagged = [
            f"  {' and '.join(shorten(name_of_group(group)) for group in pair)}: p = {pvalue:.3g}"
            for pair, pvalue in pairs
            if pvalue <= alpha
        ]
        counted = f"{len(flagged)} of {len(pairs)} pairs flagged"
        return "\n".join([f"{found}: p = {float(self.pvalue):.3g}, with {counted}", *flagged[:10]])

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
    count, features = len(grouped.names), grouped.features
    overall = _test(grouped, range(count), alpha, num, stop_after, batch=num + 1)

    # A pair's test uses only its own rows, so it stays exact when other groups differ.
    pairs, pvalues = list(itertools.combinations(range(count), 2)), [overall.result.pvalue]
    most_true = math.comb(count - 1, 2)
    if count > 2:
        level = level_to_plan_for(alpha)
        longer = min(max(num, math.ceil(5 * most_true / level)), MOST_DRAWS)
        tests = (_test(grouped, pair, alpha, longer, _STOP_AFTER, num + 1) for pair in pairs)
        pvalues = [outcome.result.pvalue for outcome in tests]
    adjusted = _step_down(xp.stack(pvalues), max(most_true, 1), overall.result.pvalue)
    named = ((grouped.names[first], grouped.names[second]) for first, second in pairs)

    dependent = has_dependent_rows(grouped.design)
    report = describe(
        grouped.pair, features, grouped.members(), grouped.names, dependent, grouped.sizes
    )
    parts, report = parts_of(overall, features, report)
    result = CompareResult(*overall.result, OrderedDict(zip(named, adjusted, strict=True)), **parts)
    return as_result(result).carrying(report._replace(alpha=alpha))


def _test(
    grouped: Grouped,
    groups: Sequence[int],
    alpha: Any,
    num: int,
    stop_after: int | None,
    batch: int,
) -> Outcome:
    """Every choice of groups is padded to the same size, so all share one compilation."""
    plan, of_unit = grouped.plan(list(groups), alpha, num, stop_after)
    values, columns = measure_columns(
        plan.pair, plan.features, grouped.capacity, serial=plan.design.serial
    )
    statistic = AgainstTheRest(Adaptive.for_pairs([plan.pair], plan.scheme), plan.scheme.clustered)
    shuffles = GroupShuffles(plan.key, plan.layout, of_unit)
    settings = columns, np.int32(len(groups))
    return run(plan, statistic, values, settings, resampler=shuffles, batch_for=batch)


@staged()
def _step_down(pvalues: Any, most_true: Any, overall: Any) -> Any:
    """Holm's adjustment, with Shaffer's (1986) gain: once the groups are known to differ, at most
    the pairs among all but one of them can be equal."""
    (ordered, order) = sort_with_order(pvalues[None])
    factors = xp.minimum(np.arange(len(pvalues), 0, -1), most_true).astype(pvalues.dtype)
    adjusted = xp.cummax(ordered * factors, axis=1)
    return xp.minimum(xp.maximum(unsort(adjusted, order)[0], overall), 1)
