"""What the batches so far have shown, in words."""

from typing import NamedTuple

import jax
import numpy as np

from swjax.core.compilation import compiled
from swjax.inputs.encoding.categories import NOVELTY_MARKS
from swjax.inputs.encoding.schema import Layout
from swjax.report.cells import percent, shorten, value_of
from swjax.report.summary import Summary
from swjax.sequential.bets import LABELS, VIEWS, Bets
from swjax.sequential.record import Record
from swjax.two_sample.adaptive.mixture import NAMES
from swjax.two_sample.adaptive.shapes import SHARES

# For each shape of a column: what y has, if the slice's mean is lower in y and if it is higher.
_SHAPES = [
    ("lower", "higher"),
    ("less spread", "more spread"),
    *[("another shape",) * 2] * 6,
    *[("fewer high values", "more high values"), ("fewer low values", "more low values")] * 2,
]
_PLACES = {
    "location": "a shift that several columns share",
    "features": "small changes in many columns",
    "spread": "how far rows lie from the centre",
    "main axis": "a shift along the data's main axes",
    "covariance": "the spread along the data's main axes",
    "neighbourhoods": "where the rows gather",
    "residuals": "how well the columns predict each other",
    "pair": "how {0} and {1} vary together",
    "gaps": "how the gaps in {0} follow {1}",
    "pattern": "how {0} and {1} depend on each other",
    "triple": "how {0}, {1} and {2} depend on each other",
    "residual": "{0}, given the other columns",
    "round": "how often {0} is a round number",
    "repeats": "how often {0} repeats a value",
    "subgroup": "{0}, within a range of {1}",
}
_HANDICAP = 0.6
_evidence = compiled()(lambda bets, sums: Bets.evidence(bets, sums))


class _Found(NamedTuple):
    """A concrete state, its layout, and the parts of its e-value."""

    state: Record
    layout: Layout
    parts: np.ndarray

    def name_of(self, feature: int) -> str:
        return shorten(self.layout.names[feature]) if self.layout.names else f"feature {feature}"

    def row_of(self, feature: int, place: int) -> list[str]:
        """A feature's line in the table, from its slice with most evidence."""
        state, layout, bets = self.state, self.layout, self.state.fitted.bets
        sums, dim = state.total.sums, len(state.fitted.views.columns.values)
        column, rose = int(bets.columns[0, place]), bool(sums.gaps[place] > 0)
        mark = place - len(bets.stakes) + sums.means.shape[1] - dim
        means = sums.means / (sums.weight or np.nan)
        given = state.fitted.units.undo(means[:, : len(layout.owners)])
        kind, part = layout.kinds[feature], _part_of(layout, feature, column)
        change = ("less common", "more common")[rose]
        if mark >= 0:
            part, values = "new levels", means[:, dim + mark - mark % NOVELTY_MARKS]
            change = "other ones" if mark % NOVELTY_MARKS else change
        else:
            values = _without_fill(layout, column, given)
        if mark < 0 and (layout.is_value[column] or part == "how common") and kind != "boolean":
            change = _SHAPES[SHARES.shape[1] + mark // dim][rose]
            detail = abs(values[1] - values[0])
            cells = [
                value_of(kind, value, detail) if np.isfinite(value) else "" for value in values
            ]
        else:
            cells = [percent(value) if np.isfinite(value) else "" for value in values]
        pvalue = state.feature_pvalues[feature]
        return [
            self.name_of(feature),
            f"{pvalue:.3g}",
            part,
            change * bool(pvalue <= state.alpha),
            *cells,
        ]

    def lead(self, views: np.ndarray) -> list[str]:
        """The features that have changed, and where else there is evidence enough to reject."""
        state, columns = self.state, self.state.fitted.bets.columns
        changed = np.flatnonzero(state.feature_pvalues <= state.alpha)
        owners = np.take(self.layout.owners, columns, mode="clip")
        is_single = np.arange(len(views)) < columns.shape[1]
        parts, lines = self.parts, []
        if len(changed):
            # A changed feature moves every slice that it is in, so those say nothing more.
            apart = (columns >= 0) & np.isin(owners, changed)
            apart = (
                ~apart.any(axis=0) & np.array([bool(v.relation) for v in VIEWS])[views[is_single]]
            )
            parts = parts * np.r_[apart, np.zeros(np.sum(~is_single), bool)]
            lines = [f"Features that have changed: {len(changed):,} of {len(self.layout.kinds):,}."]
            if parts.max() < 1 / state.alpha:
                return lines
        names = np.array([view.name for view in VIEWS])[views]
        name = max(NAMES, key=lambda own: parts[names == own].sum())
        place = int(np.argmax(parts * (names == name)))
        text = (
            _PLACES[name] if not is_single[place] else _PLACES[VIEWS[views[place]].relation or name]
        )
        if is_single[place]:
            text = ("{0}" if name == "features" else text).format(
                *map(self.name_of, owners[:, place])
            )
        return [*lines, f"{'There is evidence also' if lines else 'Most evidence is'} in {text}."]


def summarise(state: Record, top: int) -> Summary:
    layout, bets = state.schema.layout, state.fitted.bets
    parts, views = jax.device_get(_evidence(bets, state.total.sums))
    found = _Found(state, layout, parts)
    own = np.flatnonzero(bets.of_features() & (bets.stakes > 0))
    sums = state.total.sums
    # Shift and spread are the plainest things to say, so others must stand out more to be named.
    is_plain = np.isin(LABELS, ["column shift", "column spread"])[bets.views[own]]
    scores = sums.gaps[own] ** 2 / (sums.variances[own] + 1) * np.where(is_plain, 1, _HANDICAP)
    own = own[np.argsort(-scores - 2 * np.log(bets.stakes[own]), stable=True)]
    features, firsts = np.unique(np.take(layout.owners, bets.columns[0, own]), return_index=True)
    order = np.lexsort((firsts, state.feature_pvalues[features]))
    rows = [["feature", "p", "part", "in y", "mean of x", "mean of y"]]
    rows += [found.row_of(features[k], own[firsts[k]]) for k in order[:top]]
    rows = [
        list(row) for row in zip(*(c for c in zip(*rows, strict=True) if any(c[1:])), strict=True)
    ]

    verdict = "The samples differ" if state.reject else "No difference has been found so far"
    opening = [
        f"{verdict}: p = {state.pvalue:.3g}, after {_counted(state.looks, state.n, state.m)}."
    ]
    if state.reject:
        opening.append(f"It first rejected after {_counted(*state.history.first_rejection)}.")
        opening += found.lead(views)
    more = len(order) - top
    notes = [f"and {more:,} more feature{'s' * (more > 1)}"] * (more > 0)
    notes += [f"{shorten(name)} was left out {reason}." for name, reason in layout.left_out.items()]
    if state.overlaps:
        notes.append(
            f"{state.overlaps:,} of the batches held the reference's own rows, so only their "
            "single columns were compared. Keep the reference apart from the samples."
        )
    notes.append(
        f"The e-value is now {state.evalue:.3g}, and the test rejects from {1 / state.alpha:.3g}. "
        "The p-values hold at every look, and allow for the number of features."
    )
    notes += ["A test that stops at its first rejection tends to overstate the difference."] * bool(
        state.reject
    )
    return Summary.of(opening, rows, notes)


def _counted(looks: int, n: int, m: int) -> str:
    return f"{looks:,} batch{'es' * (int(looks) != 1)}, with {n:,} rows of x and {m:,} of y"


def _part_of(layout: Layout, feature: int, column: int) -> str:
    """The level, entry or gaps that an encoded column stands for."""
    if layout.fields is None or layout.labels is None:
        return ""
    part = layout.labels[column].removeprefix([*layout.fields][feature])
    return shorten(part.removeprefix(" = ").removeprefix(" is ").removeprefix(", "))


def _without_fill(layout: Layout, column: int, means: np.ndarray) -> np.ndarray:
    """A column's (2,) means among the rows that have a value, from all (2, D) columns' means."""
    feature = layout.owners[column]
    fill = None if layout.fields is None else [*layout.fields.values()][feature].fill
    if fill is None or not layout.is_value[column]:
        return means[:, column]
    first = layout.owners.index(feature)
    missing = means[:, first + len(fill)]
    filled = missing * fill[column - first]
    return (means[:, column] - filled) / np.where(missing < 0.999, 1 - missing, np.nan)
