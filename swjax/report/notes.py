"""The sentences around a report's table: what else changed, and what the numbers stand on."""

import numpy as np

from swjax.core.numerics import Array
from swjax.report.cells import amount_of, difference_of, percent, shorten, value_of
from swjax.report.contrasts import score_of_shares
from swjax.report.findings import findings_of
from swjax.report.record import Report

# The built-in views, in words. The user's own come after them.
_HOW_THEY_DIFFER = {
    "location": "in their means, a little in each of several columns",
    "features": "a little in each of several columns",
    "spread": "in how far their rows lie from the centre",
    "main axis": "along the direction in which the rows vary most",
    "covariance": "in how their columns vary together",
    "neighbourhoods": "in where their rows cluster",
    "interactions": "in how their columns depend on each other",
    "residuals": "in how well their columns predict each other",
    "subgroups": "within some subgroup of the rows",
    "heaping": "in how often values are round or repeated",
}
_CLEAR = 3  # a z-score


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
    for feature in flagged[:3].tolist():
        notes += _gaps_of(report, feature)
        if len(report.groups) == 2:
            notes += _both_ways(report, feature) or _spread_of(report, feature, 0)
    return notes + _far_values(report)


def change_in_pair(report: Report, pair: int) -> str:
    """The clearest change between two of several groups, if it is in one column."""
    assert report.pair_scores is not None
    feature = int(np.argmax(report.pair_scores[pair]))
    if report.pair_scores[pair, feature] < _CLEAR:
        return "No one column stands out."
    first, second = (shorten(report.groups[k]) for k in report.pairs[pair])
    name, moved = shorten(report.name_of(feature)), difference_of(report, feature, pair, False)
    said = _gaps_of(report, feature, report.pairs[pair]) + _spread_of(report, feature, pair)
    if not _holds_zero(report, feature, pair):
        part = f" ({shorten(part)})" if (part := report.part_of(feature, pair)) else ""
        said.append(f"From {first} to {second}, {name}{part} changes by {moved}.")
    return said[0] if said else f"{name} has another shape."


def diffuse_change(report: Report, views: list[str]) -> str:
    """How the samples differ if neither a column nor a relation says it."""
    assert report.lead is not None
    view, correlations = views[report.lead.view], report.lead.correlations
    said = "They differ " + _HOW_THEY_DIFFER.get(view, f"in your view {shorten(view)!r}")
    numeric, second = (
        np.isin(report.kinds, ["number", "date", "duration"]),
        shorten(report.groups[-1]),
    )
    if len(report.groups) == 2 and numeric.sum() > 2 and view in ("location", "features", "spread"):
        word, numbers = (
            ("deviation", report.profiles.deviations)
            if view == "spread"
            else ("mean", report.profiles.means)
        )
        higher = np.sum(numbers[numeric, 1] > numbers[numeric, 0])
        return (
            f"{said}. The {word} is higher in {second} for {higher:,} of {numeric.sum():,} columns"
        )
    if correlations is None or not np.any(abs(correlations) > 0.3):
        return said
    strong = [f for f in np.argsort(-abs(correlations))[:3].tolist() if abs(correlations[f]) > 0.3]
    return f"{said}, above all in {', '.join(shorten(report.name_of(f)) for f in strong)}"


def _gaps_of(report: Report, feature: int, groups: tuple[int, int] | None = None) -> list[str]:
    """Between these groups, or the two whose shares of gaps lie furthest apart."""
    missing = report.missing[feature]
    two = [*(groups or (missing.argmin(), missing.argmax()))]
    rows = (report.counts.rows if report.counts.weighted is None else report.counts.weighted)[
        0, two
    ]
    if not abs(score_of_shares(missing[two] * rows, rows)) > _CLEAR:
        return []
    first, second = (f"{percent(missing[k])} of {shorten(report.groups[k])}" for k in two)
    complete = f", which leaves {report.profiles.rows[feature].min():,} complete" * (
        "pairs" in report.counts.design
    )
    return [f"{shorten(report.name_of(feature))} is missing in {second} and {first}{complete}."]


def _holds_zero(report: Report, feature: int, pair: int) -> bool:
    """Whether the means are too close to be what was flagged."""
    estimate, low, high = (part[pair, feature] for part in report.differences[:3])
    margin = abs(estimate) - min(abs(low), abs(high))
    return not (1.2 * margin < abs(estimate) and low * high > 0)


def _spread_of(report: Report, feature: int, pair: int) -> list[str]:
    """For a flagged feature whose means do not show why."""
    two = [*report.pairs[pair]]
    low, *_, high = report.profiles.quantiles[feature, two].T
    widths, rows = high - low, report.profiles.rows[feature, two]
    if report.kinds[feature] in ("category", "boolean") or not (widths > 0).all():
        return []
    times, (narrow, wide) = widths.max() / widths.min(), np.take(two, np.argsort(widths))
    if not _holds_zero(report, feature, pair) or np.log(times) < 2 * np.sum(1 / rows) ** 0.5:
        return []
    name, (narrow, wide) = (
        shorten(report.name_of(feature)),
        (shorten(report.groups[k]) for k in (narrow, wide)),
    )
    return [f"The middle 90% of {name} spans {times:.2f} times as much in {wide} as in {narrow}."]


def _both_ways(report: Report, feature: int) -> list[str]:
    (low, high), kind = report.differences.by_stratum[0, feature], report.kinds[feature]
    if not low < 0 < high:
        return []
    first, second = map(shorten, report.groups)
    return [
        f"The change in {shorten(report.name_of(feature))} goes both ways: {second} is lower than "
        f"{first} by {amount_of(kind, low)} in one stratum, and higher by {amount_of(kind, high)} "
        "in another."
    ]


def _far_values(report: Report) -> list[str]:
    """Values that lie several times the others' range away may be fill values."""
    notes = []
    for feature, counts, extremes in zip(
        report.order.tolist(), *report.histograms[1:3], strict=False
    ):
        kind, ends = report.kinds[feature], report.profiles.ends[feature]
        for end in 0, -1:
            if kind != "category" and abs(extremes[end] - ends[end]) > 10 * np.ptp(ends) > 0:
                notes.append(
                    f"{shorten(report.name_of(feature))} has far values, out to "
                    f"{value_of(kind, extremes[end], extremes[end])}, in "
                    f"{max(1, round(counts[:, end].sum())):,} of the rows. They weigh on its mean."
                )
    return notes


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
    if counts.weighted is not None:
        effective, tested = (
            ", ".join(
                f"{n:,.0f} in {shorten(name)}" for name, n in zip(report.groups, own, strict=True)
            )
            for own in counts.weighted
        )
        notes.append(f"The numbers are weighted. Effective sample size: {effective}.")
        if np.any(counts.weighted[1] < counts.rows[0]):
            notes.append(f"The test thinned the rows by their weights, and kept {tested}.")
    if "serial" in counts.design:
        notes.append("The series were thinned until their rows were nearly independent.")
    if "pairs" in counts.design:
        notes.append(f"Each column is compared in the {matched} that have all its values.")
    elif "strata" in counts.design:
        notes.append(
            "Rows are weighted so that the samples have one mix of the strata."
            if counts.one_mix
            else "No stratum holds every group, so only the pairs' differences allow for them."
        )
    names: dict[str, list[str]] = {}
    for name, reason in zip(report.left_out, report.reasons, strict=True):
        names.setdefault(reason, []).append(shorten(name) or "(no name)")
    left_out = [f"Left out, {reason}: {', '.join(own)}." for reason, own in names.items()]
    return notes + (left_out or ["No column was left out."])


def legend_of(report: Report, adjusted: str) -> list[str]:
    """What the table's columns mean. ``adjusted`` names its adjusted p-values."""
    apart = (
        "apart the distributions lie"
        if len(report.groups) == 2
        else "the named group lies from the rest"
    )
    allows = (
        "q is the false discovery rate at which a column is flagged."
        if adjusted == "qvalue"
        else "p allows for the number of columns."
    )
    means = " A difference is of means or of shares, with an interval for that column alone."
    return [
        f"Size is how far {apart}, in units of their spread.",
        allows + means * (len(report.groups) == 2),
        "Unless they say otherwise, the samples' numbers are medians, with quartiles in brackets.",
    ]
