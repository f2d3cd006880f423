"""The sentences around a report's table: what else changed, and what the numbers stand on."""

import numpy as np

from swjax.core.numerics import Array
from swjax.report.cells import amount_of, percent, shorten
from swjax.report.contrasts import score_of_shares
from swjax.report.findings import findings_of
from swjax.report.record import Report

_HOW_THEY_DIFFER = {
    "location": "in their means, by a little in several columns",
    "features": "by a little in several columns",
    "spread": "in how far their rows lie from the centre",
    "main axis": "along the direction in which the rows vary most",
    "covariance": "in how their columns vary together",
    "neighbourhoods": "in where their rows cluster",
    "interactions": "in how their columns depend on each other",
    "residuals": "in how well their columns predict each other",
    "subgroups": "within some subgroup of the rows",
    "heaping": "in how often values are round or repeated",
}


def changes_of(
    report: Report, flagged: np.ndarray, views: dict[str, Array], differs: bool
) -> list[str]:
    """What changed beyond the table's rows, given the features that are flagged."""
    notes = list(map(str, findings_of(report)))
    if differs and not notes and not len(flagged) and report.lead is not None:
        notes.append(f"No one column stands out. {diffuse_change(report, list(views))}.")
    # One of the user's own views has no columns, so nothing else would say that it saw a change.
    notes += [
        f"Also changed: your view {shorten(name)!r} (p = {float(pvalue):.3g})."
        for name, pvalue in list(views.items())[len(_HOW_THEY_DIFFER) :]
        if pvalue <= report.alpha
    ]
    for feature in flagged[:3] if len(report.groups) == 2 else ():
        kind, (first, second) = report.kinds[feature], map(shorten, report.groups)
        missing, rows = report.missing[feature], report.counts.rows[0]
        if abs(score_of_shares(missing * rows, rows)) > 3:
            notes.append(
                f"{shorten(report.name_of(feature))} is missing in {percent(missing[1])} of "
                f"{second} and {percent(missing[0])} of {first}."
            )
        low, high = report.differences.by_stratum[0, feature]
        if low < 0 < high:
            notes.append(
                f"The change in {shorten(report.name_of(feature))} goes both ways: {second} is "
                f"lower than {first} by {amount_of(kind, low)} in one stratum, and higher by "
                f"{amount_of(kind, high)} in another."
            )
    return notes


def diffuse_change(report: Report, views: list[str]) -> str:
    """How the samples differ if neither a column nor a relation says it."""
    assert report.lead is not None
    view, correlations = views[report.lead.view], report.lead.correlations
    how = _HOW_THEY_DIFFER.get(view, f"in your view {shorten(view)!r}")
    if correlations is not None and len(strong := np.flatnonzero(abs(correlations) > 0.3)):
        names = [shorten(report.name_of(f)) for f in strong[np.argsort(-abs(correlations[strong]))]]
        how += f", which involves {', '.join(names[:3])}" + f" and {len(names) - 3:,} more" * (
            len(names) > 3
        )
    return f"They differ most {how}"


def basis_of(report: Report) -> list[str]:
    """The rows and units that counted, how the design weighs them, and the columns left out."""
    counts = report.counts
    by_group = zip(report.groups, *counts.rows, strict=True)
    rows = ", ".join(f"{used:,} of {given:,} in {shorten(name)}" for name, used, given in by_group)
    if len(report.groups) > 6:
        rows = "{:,} of {:,} in {} groups".format(*counts.rows.sum(axis=1), len(report.groups))
    matched = "pairs" if len(report.groups) == 2 else "matched sets"
    units = {
        matched if "pairs" in counts.design else "strata": counts.strata,
        "clusters": counts.clusters,
    }
    for name, own in units.items():
        rows += "" if own is None else f"; {own[0]:,} of {own[1]:,} {name}"
    under = " under the design" if counts.design or np.ptp(counts.rows, axis=0).any() else ""
    notes = [f"Rows that counted{under}: {rows}."]
    if "serial" in counts.design:
        notes.append("The series were thinned until their rows were nearly independent.")
    if "pairs" in counts.design:
        notes.append(f"Each column is compared in the {matched} that have all its values.")
    elif "strata" in counts.design:
        notes.append(
            "All numbers are at one mix of the strata, the same for every sample."
            if counts.one_mix
            else "No stratum holds every group, so only the differences of pairs are at one mix."
        )
    names: dict[str, list[str]] = {}
    for name, reason in zip(report.left_out, report.reasons, strict=True):
        names.setdefault(reason, []).append(shorten(name) or "(no name)")
    left_out = [f"Left out, {reason}: {', '.join(own)}." for reason, own in names.items()]
    return notes + (left_out or ["No column was left out."])


def legend_of(report: Report) -> str:
    size = "Size is the distance between the distributions, in standard deviations."
    if len(report.groups) > 2:
        size = "Size is the distance from the named group to the rest, in standard deviations."
    return f"{size} Differences are of means. The samples' columns show medians and quartiles."
