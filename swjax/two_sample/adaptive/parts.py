"""Which views, features and relations are behind a verdict, with p-values that agree with it."""

from collections import OrderedDict
from typing import Any

import numpy as np

from swjax.core import xp
from swjax.permutation.decision import adjusted_pvalues
from swjax.permutation.engine import Outcome
from swjax.permutation.plan import Plan
from swjax.report import Report
from swjax.report.describe import describe
from swjax.report.record import Lead
from swjax.report.study import Study
from swjax.two_sample.adaptive.columns import Values
from swjax.two_sample.adaptive.details import leading_view
from swjax.two_sample.adaptive.flags import feature_pvalues
from swjax.two_sample.adaptive.mixture import NAMES
from swjax.two_sample.adaptive.relations import describe_relations
from swjax.two_sample.adaptive.state import State


def parts_of(
    plan: Plan,
    outcome: Outcome,
    state: State,
    values: Values,
    own: tuple[str, ...] = (),
    **groups: Any,
) -> tuple[dict[str, Any], Report]:
    """The fields of a result that say what differs, and its report.

    Args:
        own: The names of the user's views.
        groups: As for ``describe``.
    """
    result, _, found, seen = outcome
    assert found.by_split is not None
    details, (of_views, largest, counts) = found.details, found.by_split.T
    scores = plan.features.largest(details.by_column)
    # One slice's evidence is part of its view's, so the views' maximum bounds it too.
    by_name, of_relations = (
        adjusted_pvalues(evidence, of_views, seen, found.error, result.pvalue)
        for evidence in (details.by_name, details.relations.evidence)
    )
    pvalues = feature_pvalues(scores, largest, counts, seen, result.pvalue, len(scores))
    if len(scores) == 1:  # Whatever view has seen a change, it is this feature's.
        pvalues = result.pvalue[None]
    report = describe(plan, pvalues, scores, **groups)
    study = Study.of(plan, groups.get("members"))
    report = report._replace(
        alpha=plan.alpha,
        relations=describe_relations(plan, study, outcome, state, values, of_relations, pvalues),
        lead=Lead(leading_view(details.by_name)),
    )
    fields = {
        "view_pvalues": OrderedDict(zip(NAMES + own, by_name, strict=True)),
        "feature_pvalues": pvalues,
        "feature_scores": xp.where(xp.isnan(result.pvalue), np.nan, scores),
        "feature_names": report.names,
    }
    return fields, report
