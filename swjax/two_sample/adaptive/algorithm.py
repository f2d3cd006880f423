"""The adaptive test itself."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from swjax.inputs import Data, Pair, as_result, on_host, pad_rows, pair_samples, read_samples
from swjax.numerics import namespace, standard_promotion
from swjax.permutation.batches import shuffle_order
from swjax.permutation.decision import adjusted_pvalues
from swjax.permutation.design import Design
from swjax.permutation.engine import Outcome, run
from swjax.permutation.plan import Plan, plan_test
from swjax.results import short_repr
from swjax.sorting import unsort
from swjax.two_sample.adaptive.columns import Columns, measure_columns
from swjax.two_sample.adaptive.evidence import TIE
from swjax.two_sample.adaptive.explain import row_scores, telling_lines
from swjax.two_sample.adaptive.statistic import Adaptive
from swjax.two_sample.adaptive.views import NAMES

MAX_ROWS = 200_000


@jax.tree_util.register_static
class Names(tuple[str, ...]):
    """Text that can pass through ``jit`` and ``vmap`` inside a result."""


class AdaptiveResult(NamedTuple):
    """The fields of ``TwoSampleResult``, and what differs.

    Attributes:
        view_pvalues: A p-value for each kind of difference, by name. None is below
            ``pvalue``, so under the null the chance that any is at most alpha is at most alpha.
        feature_pvalues: (d,) p-values, with the same guarantee among the features.
        feature_scores: (d,) z-scores, which order features that share a p-value.
        x_scores, y_scores: A score in [-1, 1] for each row: near 1 where its sample has mass
            that the other lacks, and near 0 where they agree. NaN if the design left it out.
        x_slice, y_slice: Each row's place along the most telling slice.
        slice_view: The position in ``view_pvalues`` of the view that the slice comes from.
        feature_names: The column names, if the samples were data frames; otherwise empty.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array
    view_pvalues: dict[str, jax.Array]
    feature_pvalues: jax.Array
    feature_scores: jax.Array
    x_scores: jax.Array
    y_scores: jax.Array
    x_slice: jax.Array
    y_slice: jax.Array
    slice_view: jax.Array
    feature_names: Names = Names()

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:4])


@standard_promotion
def adaptive_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    views: Mapping[str, Callable[[Data], Data]] | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    design: Design | None = None,
    stop_after: int | None = None,
) -> AdaptiveResult:
    """Test whether ``x`` and ``y`` come from one distribution, and say what differs.

    The pooled rows are sliced in many ways that ignore the labels, and all slices are compared
    over one set of permutations. The level is exact, and no data are held out.

    Args:
        key: A PRNG key, for the permutations and the anchors.
        x, y: Samples of shape (n, d) and (m, d), with n + m at most 200,000.
        views: More views, by name. Each maps the shuffled (n + m, d) pooled rows to
            (n + m, k) values, as an embedding does. It must not know which rows are in x.
        alpha, num_permutations, design, stop_after: As for ``sw_test``.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 20, 3))
        >>> y = y.at[:, 1].add(3)
        >>> result = swjax.adaptive_test(jax.random.key(0), x, y, num_permutations=99)
        >>> (result.feature_pvalues <= 0.05).tolist()
        [False, True, False]
    """
    views = _check_views(views)
    plan = plan_test(
        key, x, y, design, alpha, num_permutations, stop_after,
        max_rows=MAX_ROWS, advice="Use sw_test, or draw a subsample.", tables=True,
    )  # fmt: skip
    plan, statistic, columns, units = set_up(plan, views)
    outcome = run(plan, statistic, columns, units)
    return as_result(AdaptiveResult(*outcome.result, **_explain(plan, statistic, outcome)))


def set_up(
    plan: Plan, views: Mapping[str, Callable] | None = None
) -> tuple[Plan, Adaptive, Columns, Any]:
    """The arguments of ``engine.run``. None but the plan depends on the labels."""
    views = views or {}
    pairs = [plan.pair, *(_look_through(name, view, plan) for name, view in views.items())]
    for pair in pairs:
        plan = plan._replace(valid=plan.valid & pair.valid)
    parts, units = zip(*(measure_columns(pair, plan.capacity) for pair in pairs), strict=True)
    columns = Columns(*(namespace(parts).hstack(form) for form in zip(*parts, strict=True)))

    _, stratified, clustered = plan.scheme
    widths = tuple(pair.rows.shape[1] for pair in pairs)
    statistic = Adaptive(widths, tuple(views), stratified, free=not (stratified or clustered))
    return plan, statistic, columns, units[0]


def _check_views(views: Any) -> Mapping[str, Callable]:
    if views is None:
        return {}
    if not isinstance(views, Mapping) or not all(map(callable, views.values())):
        raise ValueError('views must map names to functions, as in {"embedding": embed}.')
    for name in views:
        if not isinstance(name, str) or name in NAMES:
            raise ValueError(f"A view's name must be text that no built-in view has, not {name!r}.")
    return views


def _look_through(name: str, view: Callable, plan: Plan) -> Pair:
    """A view's values for the rows of the pair. The view itself gets them shuffled."""
    pair, size = plan.pair, len(plan.pair.rows)
    order = on_host(shuffle_order(plan.key, pad_rows(pair.real, plan.capacity)))
    xp = namespace(order, pair.rows)
    # Rows that a traced mask leaves out cannot be dropped, so real ones stand in for them.
    order = order[xp.arange(size) % xp.maximum(pair.real.sum(), 1)]
    called = f"The output of view {name!r}, on the shuffled rows,"
    given = plan.features.as_numbers(pair) if plan.features else pair.given
    (values,) = read_samples({called: view(xp.asarray(given)[order])})
    if len(values.high) != size:
        raise ValueError(f"View {name!r} must return {size} rows, not {len(values.high)}.")
    viewed = pair_samples([values], [called], settle_rounding=True)
    xp = namespace(order, viewed.rows)
    place = xp.searchsorted(xp.sort(order), xp.arange(size)).clip(max=size - 1)
    rows = xp.asarray(viewed.rows)[xp.argsort(order)[place]]
    return viewed._replace(rows=rows, in_x=pair.in_x, in_y=pair.in_y)


def _explain(plan: Plan, statistic: Adaptive, outcome: Outcome) -> dict[str, Any]:
    """The fields of the result that say what differs."""
    result, state, source, found, seen = outcome
    assert found.maxima is not None and plan.features is not None
    details, dim = found.details, statistic.widths[0]
    lines = telling_lines(state, details, seen.sum(dtype=np.int32), statistic)
    size = len(source.order)
    lines, order, in_x, by_row = on_host(
        (lines, source.order, source.in_x, (state.real, state.share, state.fold))
    )
    real, share, fold = (array[:size] for array in by_row)
    lines = lines._replace(lines=lines.lines[:, :size])
    xp = namespace(lines, result)

    def if_valid(values: Any) -> Any:
        return xp.where(xp.isnan(result.pvalue), xp.nan, values)

    def by_sample(shuffled: Any) -> list[Any]:
        pooled = unsort(xp.where(real, shuffled, xp.nan)[None], order[None])[0]
        place = np.full(sum(plan.sizes), -1)
        place[plan.kept] = np.arange(len(plan.kept))
        return xp.split(if_valid(xp.where(place < 0, xp.nan, pooled[place])), [plan.sizes[0]])

    by_name = adjusted_pvalues(details.by_name, found.maxima[0], seen, found.error, result.pvalue)
    scores = plan.features.largest(details.by_column[:dim])
    x_scores, y_scores = by_sample(row_scores(lines, in_x, real, share, fold))
    x_slice, y_slice = by_sample(lines.lines[0])
    return {
        "view_pvalues": OrderedDict(zip(NAMES + statistic.own, by_name, strict=True)),
        "feature_pvalues": adjusted_pvalues(scores, found.maxima[1], seen, TIE, result.pvalue),
        "feature_scores": if_valid(scores),
        "x_scores": x_scores,
        "y_scores": y_scores,
        "x_slice": x_slice,
        "y_slice": y_slice,
        "slice_view": lines.kind,
        "feature_names": Names(map(str, plan.features.names or ())),
    }
