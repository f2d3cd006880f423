"""Which views, features and relations are behind a verdict, with p-values that agree with it."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array, Tree
from swjax.permutation.decision import adjusted_pvalues
from swjax.permutation.engine import Outcome
from swjax.permutation.plan import Plan
from swjax.report import Report
from swjax.report.describe import describe
from swjax.report.record import Lead, Texts
from swjax.report.study import Study
from swjax.two_sample.adaptive.details import Details, leading_view
from swjax.two_sample.adaptive.flags import feature_pvalues
from swjax.two_sample.adaptive.mixture import NAMES
from swjax.two_sample.adaptive.relations import Fitted, describe_relations


class Evidence(NamedTuple):
    """What a report needs of the test: its features' p-values and scores, and its relations'."""

    pvalues: Array
    scores: Array
    details: Details
    of_relations: Array
    lead: Lead


def parts_of(
    plan: Plan, outcome: Outcome, own: tuple[str, ...] = ()
) -> tuple[dict[str, Tree], Evidence]:
    """The fields of a result that say what differs, given the names of the user's views."""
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
    fields = {
        "view_pvalues": OrderedDict(zip(NAMES + own, by_name, strict=True)),
        "feature_pvalues": pvalues,
        "feature_scores": xp.where(xp.isnan(result.pvalue), np.nan, scores),
        "feature_names": Texts(map(str, plan.features.names or ())),
    }
    lead = Lead(leading_view(details.by_name))
    return fields, Evidence(pvalues, scores, details._replace(lines=None), of_relations, lead)


def report_on(
    plan: Plan,
    evidence: Evidence,
    groups: Sequence[str] = "xy",
    smallest_pvalue: float = 0.0,
    pair_scores: np.ndarray | None = None,
    fitted: Fitted | None = None,
) -> Report:
    """``describe``, with the relations that the views found."""
    pvalues, scores, details, of_relations, lead = jax.tree.map(np.asarray, evidence)
    relations = describe_relations(plan, Study.of(plan), details, of_relations, pvalues, fitted)
    report = describe(plan, pvalues, scores, groups)
    return report._replace(
        smallest_pvalue=smallest_pvalue, pair_scores=pair_scores, relations=relations, lead=lead
    )
