"""The adaptive test itself."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from swjax.core.edge import as_result, now_or_later, public, short_repr
from swjax.inputs import Data, Kinds
from swjax.permutation.design import Design
from swjax.permutation.engine import run
from swjax.permutation.plan import plan_test
from swjax.report import Reported, Texts
from swjax.report.record import Report
from swjax.two_sample.adaptive.columns import measure_columns
from swjax.two_sample.adaptive.explain import explain_rows
from swjax.two_sample.adaptive.own_views import apply_view, check_views
from swjax.two_sample.adaptive.parts import parts_of, report_on
from swjax.two_sample.adaptive.statistic import Adaptive

MAX_ROWS = 1_000_000


class _Fields(NamedTuple):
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
    feature_names: Texts = Texts()


class AdaptiveResult(Reported, _Fields):
    """The fields of ``TwoSampleResult``, and what differs. ``summary()`` shows it as a table.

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

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:4])

    def verdict(self, report: Report) -> list[str]:
        found = "The samples differ" if self.differs(report.alpha) else "No difference was found"
        return [f"{found}: p = {float(self.pvalue):.3g}"]

    def significance(self) -> dict[str, Any]:
        return {"pvalue": self.feature_pvalues}


@public
def adaptive_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    views: Mapping[str, Callable[[Data], Data]] | None = None,
    kinds: Kinds | None = None,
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
        x, y: Samples of shape (n, d) and (m, d), with n + m at most a million. Tables may hold
            text, dates, vectors and missing values.
        views: More views, by name. Each maps the shuffled (n + m, d) pooled rows to
            (n + m, k) values, as an embedding does. It must not know which rows are in x.
        kinds: What some of a table's columns hold, where their types and text leave it open, as
            in ``{"zip": "category", "day": "%d/%m/%Y", "row": "drop"}``.
        alpha, num_permutations, design, stop_after: As for ``sw_test``.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 20, 3))
        >>> y = y.at[:, 1].add(3)
        >>> result = swjax.adaptive_test(jax.random.key(0), x, y, num_permutations=99)
        >>> (result.feature_pvalues <= 0.05).tolist()
        [False, True, False]
    """
    views = check_views(views)
    plan = plan_test(
        key, x, y, design, alpha, num_permutations, stop_after,
        max_rows=MAX_ROWS, advice="Use sw_test, or draw a subsample.", tables=True, kinds=kinds,
        can_tilt=True,
    )  # fmt: skip
    own = [apply_view(name, view, plan) for name, view in views.items()]
    for viewed in own:
        plan = plan._replace(valid=plan.valid & viewed.valid)
    pair, features, names = plan.pair, plan.features, tuple(views)
    statistic = Adaptive.for_pairs([pair, *own], plan.scheme, names).merging(pair)
    values, columns = measure_columns(pair, features, plan.capacity, own, plan.design.serial)
    outcome = run(plan, statistic, values, columns)

    parts, evidence = parts_of(plan, outcome, names)
    rows, lead = explain_rows(plan, outcome)
    fitted = values, outcome.prepared.state, outcome.prepared.order
    report = now_or_later(report_on, plan.for_report(), evidence._replace(lead=lead), fitted=fitted)
    return as_result(AdaptiveResult(**outcome.result._asdict(), **parts, **rows)).carrying(report)
