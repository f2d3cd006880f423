"""Which views, features and relations are behind a verdict, with p-values that agree with it."""

from collections import OrderedDict
from typing import Any

import numpy as np

from swjax.core import xp
from swjax.core.xp import gather
from swjax.inputs import Features
from swjax.permutation.decision import adjusted_pvalues
from swjax.permutation.engine import Outcome
from swjax.report import Findings, Report, Texts
from swjax.two_sample.adaptive.flags import feature_pvalues
from swjax.two_sample.adaptive.mixture import NAMES, PHRASES


def parts_of(
    outcome: Outcome, features: Features, report: Report, own: tuple[str, ...] = ()
) -> tuple[dict[str, Any], Report]:
    """The fields of a result that say what differs, and the report with its findings."""
    result, _, found, seen = outcome
    assert found.by_split is not None
    details, (of_views, largest, counts) = found.details, found.by_split.T
    scores = features.largest(details.by_column)
    by_name = adjusted_pvalues(details.by_name, of_views, seen, found.error, result.pvalue)
    fields = {
        "view_pvalues": OrderedDict(zip(NAMES + own, by_name, strict=True)),
        "feature_pvalues": feature_pvalues(
            scores, largest, counts, seen, result.pvalue, len(scores)
        ),
        "feature_scores": xp.where(xp.isnan(result.pvalue), np.nan, scores),
        "feature_names": report.names,
    }
    # One slice's evidence is part of its view's, so the views' maximum bounds it too.
    columns, evidence, own_scores = details.relations
    columns = xp.where(columns < 0, columns[:, :1], columns)
    involved = xp.take(features.owners.clip(0), columns, mode="clip")
    pvalues = adjusted_pvalues(evidence, of_views, seen, found.error, result.pvalue)
    leads = own_scores - gather(scores, involved).max(axis=1)
    findings = Findings(Texts(PHRASES), involved, pvalues, leads)
    return fields, report._replace(view_scores=details.by_name, findings=findings)
