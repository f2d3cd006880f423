"""What the batches so far have shown, in words."""

from functools import partial
from itertools import compress

import jax
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.numerics import Array
from swjax.inputs.encoding.categories import NOVELTY_MARKS
from swjax.inputs.encoding.schema import Layout
from swjax.report.cells import percent, shorten, value_of
from swjax.report.summary import Summary
from swjax.sequential.bets import LABELS, VIEWS, Bets
from swjax.sequential.evidence import Sums
from swjax.sequential.record import Record
from swjax.two_sample.adaptive.mixture import NAMES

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
_OF_OWN_COLUMNS = "pair", "gaps", "pattern", "triple", "round", "repeats"
_HANDICAP = 0.6
_evidence = compiled()(Bets.evidence)


def summarise(state: Record, top: int) -> Summary:
    verdict = "The samples differ" if state.reject else "No difference has been found so far"
    so_far = _counted(state.looks, state.n, state.m)
    opening = [f"{verdict}: p = {state.pvalue:.3g}, after {so_far}."]
    if state.reject:
        opening += [f"It first rejected after {_counted(*state.history.first_rejection)}."]
        opening += _where_evidence_lies(state)

    telling = _telling_slices(state)
    rows = [["feature", "p", "part", "in y", "mean of x", "mean of y"]]
    rows += [_row_of(state, place) for place in telling[:top]]
    filled = [any(column[1:]) for column in zip(*rows, strict=True)]
    rows = [list(compress(row, filled)) for row in rows]

    more, left_out = len(telling) - top, state.schema.layout.left_out
    notes = [f"and {more:,} more feature{'s' * (more > 1)}"] * (more > 0)
    notes += [f"{shorten(name)} was left out {reason}." for name, reason in left_out.items()]
    if state.overlaps:
        notes.append(
            f"{state.overlaps:,} of the batches seemed to hold the reference's own rows, so only "
            "their single columns were compared. Keep the reference apart from the samples."
        )
    notes.append(
        f"The e-value is now {state.evalue:.3g}, and the test rejects from {1 / state.alpha:.3g}. "
        "The p-values hold at every look, and allow for the number of features."
    )
    if state.reject:
        notes.append("A test that stops at its first rejection tends to overstate the difference.")
    return Summary.of(opening, rows, notes)


def _counted(looks: Array, n: Array, m: Array) -> str:
    batches, rows = f"batch{'es' * int(looks != 1)}", f"row{'s' * int(n != 1)}"
    return f"{looks:,} {batches}, with {n:,} {rows} of x and {m:,} of y"


def _name_of(layout: Layout, feature: int) -> str:
    return shorten(layout.names[feature]) if layout.names else f"feature {feature}"


def _where_evidence_lies(state: Record) -> list[str]:
    """How many features have changed, and where else there is evidence enough to reject."""
    layout, bets = state.schema.layout, state.fitted.bets
    parts, views = jax.device_get(_evidence(bets, state.total.sums))
    columns = np.pad(bets.columns, [(0, 0), (0, len(bets.dense_views))], constant_values=-1)
    owners = np.where(columns < 0, -1, np.take(layout.owners, columns, mode="clip"))
    names, relations = np.array([(view.name, view.relation) for view in VIEWS])[views].T
    changed, lines = np.flatnonzero(state.feature_pvalues <= state.alpha), []
    if len(changed):
        lines = [f"Features that have changed: {len(changed):,} of {len(layout.kinds):,}."]
        # A changed feature moves every slice that it is in, and a residual has them all in it.
        parts = parts * (
            np.isin(relations, _OF_OWN_COLUMNS) & ~np.isin(owners, changed).any(axis=0)
        )
        if parts.max() < 1 / state.alpha:
            return lines
    name = max(NAMES, key=lambda own: parts[names == own].sum())
    place = np.argmax(parts * (names == name))
    is_one_feature = name == "features" and owners[0, place] >= 0
    text = "{0}" if is_one_feature else _PLACES[relations[place] or name]
    text = text.format(*(_name_of(layout, feature) for feature in owners[:, place]))
    return [*lines, f"{'There is evidence also' if lines else 'Most evidence is'} in {text}."]


def _telling_slices(state: Record) -> np.ndarray:
    """For each feature its own slice that says most, with the most clearly changed first."""
    bets, sums = state.fitted.bets, state.total.sums
    own = np.flatnonzero(bets.of_features() & (bets.stakes > 0))
    # Shift and spread are the plainest things to say, so others must stand out more to be named.
    is_plain = np.isin(LABELS, ["column shift", "column spread"])[bets.views[own]]
    scores = sums.gaps[own] ** 2 / (sums.variances[own] + 1) * np.where(is_plain, 1, _HANDICAP)
    own = own[np.lexsort((-scores - 2 * np.log(bets.stakes[own]), sums.variances[own] == 0))]
    owners = np.take(state.schema.layout.owners, bets.columns[0, own])
    features, firsts = np.unique(owners, return_index=True)
    return own[firsts[np.lexsort((firsts, state.feature_pvalues[features]))]]


def _row_of(state: Record, place: int) -> list[str]:
    """A feature's line in the table, from one of its slices."""
    layout, sums = state.schema.layout, state.total.sums
    column, dim = int(state.fitted.bets.columns[0, place]), len(state.fitted.views.columns.values)
    feature, means = layout.owners[column], sums.means / (sums.weight or np.nan)
    kind, show = layout.kinds[feature], percent
    change = ("less common", "more common")[int(sums.gaps[place] > 0)]
    # The columns' shapes are the last slices before the marks.
    mark = place - len(sums.gaps) + means.shape[1] - dim
    if mark >= 0:
        which = mark % NOVELTY_MARKS
        part = "missing" if which == 1 else "new levels"
        change = change if which < 2 else "other ones"
        values = means[:, dim + mark - which * (which > 1)]
    else:
        part, (values, step) = _part_of(layout, feature, column), _means_of(state, column)
        if (layout.is_value[column] or part == "how common") and kind != "boolean":
            change = _change_of_shape(sums, place, len(_SHAPES) + mark // dim, dim)
            show = partial(value_of, kind, detail=np.fmax(abs(values[1] - values[0]), step))
    pvalue, change = state.feature_pvalues[feature], change if _shows(sums, place) else "faded"
    cells = [show(value) if np.isfinite(value) else "" for value in values]
    return [
        _name_of(layout, feature),
        f"{pvalue:.3g}",
        part,
        change * bool(pvalue <= state.alpha),
        *cells,
    ]


def _shows(sums: Sums, place: int) -> bool:
    """Whether a slice's gap is plain enough now for its sign to be named."""
    return bool(sums.gaps[place] ** 2 > 2.5**2 * sums.variances[place])


def _change_of_shape(sums: Sums, place: int, shape: int, dim: int) -> str:
    shift = place - shape * dim
    # The other shapes have their meaning only around the reference's middle.
    if abs(sums.centres[shift]) > sums.weight / 2:
        place, shape = shift, 0 if _shows(sums, shift) else 2
    return _SHAPES[shape][int(sums.gaps[place] > 0)]


def _means_of(state: Record, column: int) -> tuple[np.ndarray, float]:
    """Each sample's mean, or NaN if float32 has lost it, and the reference's usual step."""
    layout, units, sums = state.schema.layout, state.fitted.units, state.total.sums
    means = sums.means[:, : len(layout.owners)] / (sums.weight or np.nan)
    values, unit = _without_fill(layout, column, units.undo(means)), units.exponent[column]
    steps = np.diff(state.fitted.views.columns.values[column].astype(float))
    step = np.ldexp(np.median(steps[steps > 0]), unit) if steps.any() else np.inf
    rounding = np.ldexp(1e-5 * abs(means[:, column].astype(float)), unit)
    values = np.where(
        abs(values) > rounding, values, np.where(rounding < min(step, 1), values * 0, np.nan)
    )
    # From this far out, some values may have been clipped.
    return np.where(abs(means[:, column]) < 1e9, values, np.nan), step if steps.any() else 0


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
