"""Which views, features and relations are behind a verdict, with p-values that agree with it."""

from collections import OrderedDict
from typing import Any

import numpy as np

from swjax.inputs import Features
from swjax.numerics import namespace, numpy_or_jit
from swjax.permutation.decision import adjusted_pvalues
from swjax.permutation.engine import Outcome
from swjax.report import Findings, Report, Texts
from swjax.two_sample.adaptive.flags import feature_pvalues
from swjax.two_sample.adaptive.statistic import Details
from swjax.two_sample.adaptive.views import JOINT, NAMED, NAMES, Known


def parts_of(
    outcome: Outcome, known: Known, features: Features, report: Report, own: tuple[str, ...] = ()
) -> tuple[dict[str, Any], Report]:
    """The fields of a result that say what differs, and the report with its findings."""
    result, _, _, found, seen = outcome
    assert found.maxima is not None
    details, (of_views, largest, counts) = found.details, found.maxima
    scores = features.largest(details.by_column[: len(features.owners)])
    by_name = adjusted_pvalues(details.by_name, of_views, seen, found.error, result.pvalue)
    xp = namespace(scores, result)
    fields = {
        "view_pvalues": OrderedDict(zip(NAMES + own, by_name, strict=True)),
        "feature_pvalues": feature_pvalues(
            scores, largest, counts, seen, result.pvalue, len(scores)
        ),
        "feature_scores": xp.where(xp.isnan(result.pvalue), xp.nan, scores),
        "feature_names": report.names,
    }
    # One slice's evidence is part of its view's, so the views' maximum bounds it too.
    involved, evidence, squares = _best_slices(known, details, features.owners)
    pvalues = adjusted_pvalues(evidence, of_views, seen, found.error, result.pvalue)
    leads = squares**0.5 - xp.asarray(scores)[involved].max(axis=1)
    findings = Findings(Texts(JOINT[view].phrase for view in NAMED), involved, pvalues, leads)
    return fields, report._replace(view_scores=details.by_name, findings=findings)


@numpy_or_jit()
def _best_slices(known: Known, details: Details, owners: Any) -> tuple[Any, Any, Any]:
    xp, found = namespace(known, details), []
    for index in NAMED:
        view, own = JOINT[index], details.of_view(index)
        assert view.columns is not None
        best, columns = details.by_slice[own].argmax(), view.columns(known)
        three = columns[np.arange(3).clip(max=len(columns) - 1), best]
        found.append((three, view.few * details.by_slice[own][best], details.squares[own][best]))
    columns, evidence, squares = map(xp.stack, zip(*found, strict=True))
    return owners[known.relations.columns[columns]], xp.log1p(evidence), squares
