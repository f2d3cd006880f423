"""The adaptive test for two or more groups of one table, and for each pair of them."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.inputs import Data, as_result, check_count, check_level, on_host
from swjax.inputs.arguments import MOST_DRAWS
from swjax.labels import Labels, pack
from swjax.numerics import is_traced, namespace, numpy_or_jit, standard_promotion
from swjax.permutation.design import Design
from swjax.permutation.draws import shuffle_groups
from swjax.permutation.engine import Outcome, run
from swjax.permutation.layout import Layout
from swjax.permutation.several import Grouped, read_groups
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.randomness import Purpose, private_key
from swjax.report import Reported, Texts, describe
from swjax.report.cells import shorten
from swjax.results import short_repr
from swjax.sorting import sort_with_order, unsort
from swjax.two_sample.adaptive.evidence import PILOT, TIE
from swjax.two_sample.adaptive.parts import parts_of
from swjax.two_sample.adaptive.screening import screen
from swjax.two_sample.adaptive.state import State, in_chunks
from swjax.two_sample.adaptive.statistic import Adaptive

MAX_ROWS = 200_000
_STOP_AFTER = 20  # for a pair, whose p-value matters only if it is small
_USUAL_EVIDENCE = 30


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
            for the group that differs most from the rest.
    """

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:4])

    def verdict(self, alpha: float) -> str:
        found = "The groups differ" if self.reject else "No difference was found"
        pairs = sorted(jax.device_get(self.pair_pvalues).items(), key=lambda pair: pair[1])
        flagged = [
            f"  {' and '.join(shorten(str(group)) for group in pair)}: p = {pvalue:.3g}"
            for pair, pvalue in pairs
            if pvalue <= alpha
        ]
        counted = f"{len(flagged)} of {len(pairs)} pairs flagged"
        return "\n".join([f"{found}: p = {float(self.pvalue):.3g}, with {counted}", *flagged[:10]])

    def significance(self) -> dict[str, Any]:
        return {"pvalue": self.feature_pvalues}


@standard_promotion
def compare(
    key: jax.Array,
    data: Data,
    by: Any,
    *,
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
    num = check_count("num_permutations", num_permutations)
    alpha = check_level(alpha, num)
    stop_after = None if stop_after is None else check_count("stop_after", stop_after)
    grouped = read_groups(key, data, by, design, MAX_ROWS)
    count, features = len(grouped.names), grouped.features
    overall = _test(grouped, range(count), alpha, num, stop_after, batch=num + 1)

    # A pair's test uses only its own rows, so it stays exact when other groups differ.
    pairs, pvalues = list(itertools.combinations(range(count), 2)), [overall.result.pvalue]
    most_true = math.comb(count - 1, 2)
    if count > 2:
        level = 0.05 if is_traced(alpha) else alpha
        longer = min(max(num, math.ceil(5 * most_true / level)), MOST_DRAWS)
        tests = (_test(grouped, pair, alpha, longer, _STOP_AFTER, num + 1) for pair in pairs)
        pvalues = [outcome.result.pvalue for outcome in tests]
    xp = namespace(pvalues, overall.result)
    adjusted = _step_down(xp.stack(pvalues), max(most_true, 1), overall.result.pvalue)
    named = ((grouped.names[first], grouped.names[second]) for first, second in pairs)

    report = describe(grouped.pair, features, grouped.members(), grouped.names)
    parts, report = parts_of(overall, on_host(overall.state.rows.known), features, report)
    result = CompareResult(*overall.result, OrderedDict(zip(named, adjusted, strict=True)), **parts)
    return as_result(result).carrying(report)


def _test(
    grouped: Grouped, groups: Any, alpha: Any, num: int, stop_after: int | None, batch: int
) -> Outcome:
    """Every choice of groups is padded to the same size, so all share one compilation."""
    plan, of_unit = grouped.plan(list(groups), alpha, num, stop_after)
    columns, screened = screen(plan.pair, plan.features, grouped.capacity)
    statistic = AgainstTheRest(
        Adaptive.for_pairs([plan.pair], plan.scheme), batch, plan.scheme.clustered
    )
    return run(plan, statistic, columns, (screened, plan.layout.padded(grouped.capacity), of_unit))


@numpy_or_jit()
def _step_down(pvalues: Any, most_true: Any, overall: Any) -> Any:
    """Holm's adjustment, with Shaffer's (1986) gain: once the groups are known to differ, at most
    the pairs among all but one of them can be equal."""
    xp, (ordered, order) = namespace(pvalues, overall), sort_with_order(pvalues[None])
    factors = xp.minimum(np.arange(len(pvalues), 0, -1), most_true).astype(pvalues.dtype)
    adjusted = xp.maximum.accumulate(ordered * factors, axis=1)
    return xp.minimum(xp.maximum(unsort(adjusted, order)[0], overall), 1)


class _State(NamedTuple):
    """``layout`` and ``of_unit``, each unit's group, serve only to draw the splits."""

    rows: State
    key: jax.Array
    layout: Layout
    of_unit: jax.Array


@dataclass(frozen=True)
class AgainstTheRest(SummedStatistic):
    """The adaptive statistic of each group against the rest, added up. A piece is a group."""

    adaptive: Adaptive
    batch: int = 0
    clustered: bool = False
    pilot = PILOT

    def prepare(self, key: jax.Array, pooled: Shuffled, settings: Any) -> _State:
        screened, layout, of_unit = settings
        rows = self.adaptive.prepare(key, pooled, screened)
        return _State(rows, private_key(key, Purpose.GROUPS), layout, of_unit)

    def num_pieces(self, state: _State) -> jax.Array:
        last = state.of_unit.max()
        return jnp.where(last == 1, 1, last + 1)  # of two groups, either says it all

    def empty_sums(self, state: _State, labels: Labels) -> tuple[jax.Array, Evaluation]:
        shuffled = shuffle_groups(state.key, state.layout, state.of_unit, labels.numbers)
        found = jax.eval_shape(self.adaptive.evaluate, state.rows, labels)
        return shuffled, jax.tree.map(jnp.zeros_like, found)

    def add(self, state: _State, labels: Labels, sums: Any, start: Any, stop: Any) -> Any:
        (shuffled, total), (stratum, _, units) = sums, state.layout.strata()

        def add_group(group: jax.Array, total: Evaluation) -> Evaluation:
            own = labels._replace(words=pack(shuffled == group))
            n = own.in_x()[:, slice(None if self.clustered else 1)].sum(axis=0, dtype=np.int32)
            inside = jax.ops.segment_sum(1 * (state.of_unit == group), stratum, len(stratum))
            share = (inside[stratum] / jnp.maximum(units, 1))[labels.unit] * labels.real
            rows = state.rows._replace(share=in_chunks(share.astype(state.rows.share.dtype)))
            found = self.adaptive.evaluate(rows, own._replace(n=n, m=labels.real.sum() - n))
            return _join(total, found)

        return shuffled, jax.lax.fori_loop(start, stop, add_group, total)

    def finish(self, state: _State, labels: Labels, sums: Any) -> Evaluation:
        return sums[1]._replace(error=TIE * (0.1 + sums[1].values[0] / 100))

    def nanoseconds(self, size: int) -> float:
        return math.inf  # one group at a time, however many there are

    def pieces_in_call(self, size: int, num_splits: int, share: float) -> int:
        return 1

    def values_held(self, size: int) -> int:
        return size // 4


def _join(total: Evaluation, found: Evaluation) -> Evaluation:
    """Any number of groups may differ, so each multiplies the evidence by one plus its own."""
    values = jnp.logaddexp(found.values - math.log(_USUAL_EVIDENCE), 0) - math.log1p(
        1 / _USUAL_EVIDENCE
    )
    old, new = total.details, found.details
    leads = new.by_name.max() > old.by_name.max()
    details = jax.tree.map(lambda a, b: jnp.where(leads, a, b), new, old)._replace(
        by_name=jnp.maximum(old.by_name, new.by_name),
        by_column=jnp.maximum(old.by_column, new.by_column),
    )
    maxima = jax.tree.map(jnp.maximum, total.maxima, found.maxima)
    return Evaluation(total.values + values, total.error, details, maxima)
