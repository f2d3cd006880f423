"""A sentence for each flagged relation, with its direction and amount in the user's units.

A change in one column moves every slice that uses it. So a relation is named only if the tables of
counts bear it out, and beside a flagged column only if it shows in each sample's own ranks.
"""

from typing import Literal, NamedTuple

import jax
import numpy as np

from swjax.core.numerics import Array, Scalar
from swjax.core.powers import ratio
from swjax.report.cells import amount_of, percent, rounded, shorten, value_of
from swjax.report.contrasts import (
    best_box,
    best_subgroup,
    dependence,
    score_of_means,
    score_of_shares,
)
from swjax.report.levels import read_spelled
from swjax.report.record import Report
from swjax.report.relations import BINS, KINDS, Relations, Tables

# The z-scores that bear a relation out: by itself, and against the claim of a flagged column.
_CLEAR, _CERTAIN = 2.5, 4.2
_MOST_FINDINGS = 3
_PHRASES = {
    "pair": "the pair {all}",
    "gaps": "the gaps in {}, given {}",
    "pattern": "a pattern in {all}",
    "triple": "{all} together",
    "residual": "{}, given the other columns",
    "subgroup": "{}, at some values of {}",
    "lookup": "{}, given {}",
    "round": "round values of {}",
    "repeats": "repeated values of {}",
}


class Axis(NamedTuple):
    """One of a relation's columns.

    Attributes:
        mark: What its greater value says, if it only marks a level, a gap or a truth.
        edges, centres: Of its bins.
        in_percent: Whether its residuals are percentages of the prediction.
    """

    name: str
    kind: str
    mark: str
    edges: Array
    centres: Array
    in_percent: bool

    def value(self, value: Scalar) -> str:
        return value_of(self.kind, value, np.ptp(self.edges))

    def amount(self, amount: Scalar) -> str:
        if self.in_percent:
            return f"{amount_of('number', amount)}%"
        return amount_of("boolean" if self.mark else self.kind, amount)

    def residual(self, predictors: str) -> str:
        return f"{self.name}, less what {predictors}" + ", in %" * self.in_percent

    def within(self, inside: Array, filled: Array) -> str:
        """The condition that a row is in these of the filled bins."""
        (first, last), (lowest, highest) = (
            np.flatnonzero(own)[[0, -1]] for own in (inside, filled)
        )
        if self.mark:
            return self.mark if first > lowest else self.mark.replace(" is ", " is not ", 1)
        if first == last < len(self.edges) and np.isclose(
            self.centres[first], self.edges[first], 1e-9, 0
        ):
            return f"{self.name} is {self.value(self.centres[first])}"
        limits = [f"above {self.value(self.edges[first - 1])}"] if first > lowest else []
        limits += [f"at most {self.value(self.edges[last])}"] if last < highest else []
        return f"{self.name} is {' and '.join(limits) or 'anything'}"


class Finding(NamedTuple):
    """A relation that changed between two sides: x and y, or the rest and one of many groups.

    Attributes:
        phrase: What to call it. It is empty if one column has moved against the others.
        picture: What shows it: the first two columns against each other, the line's histogram,
            its mean along the second column, or its mean alone.
        line: What the line is called.
        tables: With the two sides in place of the groups.
    """

    phrase: str
    sentence: str
    pvalue: Scalar
    features: tuple[int, ...]
    picture: Literal["plane", "histogram", "trend", "share"]
    line: str
    axes: list[Axis]
    sides: tuple[str, str]
    tables: Tables

    def __str__(self) -> str:
        pvalue = f"(p = {self.pvalue:.3g})"
        if self.phrase:
            return f"Also changed: {self.phrase} {pvalue}. {self.sentence}."
        return f"{self.sentence} {pvalue}."


def findings_of(report: Report) -> list[Finding]:
    """The relations that are flagged at the report's level and borne out, the clearest first."""
    found: list[Finding] = []
    pvalues = () if report.relations is None else report.relations.pvalues
    for place in np.flatnonzero(np.less_equal(pvalues, report.alpha)):
        relation = jax.tree.map(lambda array, place=place: array[place], report.relations)
        groups = range(1 if len(report.groups) == 2 else 0, len(report.groups))
        _, finding = max((_find(report, relation, k) for k in groups), key=lambda own: own[0])
        if finding and not any(_repeats(finding, old) for old in found):
            found.append(finding)
    return found[:_MOST_FINDINGS]


def _repeats(new: Finding, old: Finding) -> bool:
    """Several kinds of slice see one change, and the clearest says it. A subgroup may refine it."""
    if new.picture == "trend" and not old.phrase:
        return False
    return new.features[0] in old.features and (
        new.picture != "plane" or {*new.features} <= {*old.features}
    )


def _find(report: Report, relation: Relations, group: int) -> tuple[Scalar, Finding | None]:
    """The finding for one group against the rest, if there is any, and how clear it is."""
    kind, tables = KINDS[relation.kinds], _two_sides(relation.tables, group)
    if not tables.by_size.any(axis=1).all():
        return 0, None
    count = {"triple": 3, "round": 1, "repeats": 1}.get(kind, 2)
    features = tuple(relation.features[:count].tolist())
    names = [shorten(report.name_of(feature)) for feature in features]
    *others, last = dict.fromkeys(names)
    rest = shorten(report.groups[0]) if len(report.groups) == 2 else "the other groups"
    draft = Finding(
        phrase=_PHRASES[kind].format(
            *names, all=f"{', '.join(others)} and {last}" if others else last
        ),
        sentence="",
        pvalue=float(relation.pvalues),
        features=features,
        picture="plane",
        line="",
        axes=[_axis(report, relation, place) for place in range(count)],
        sides=(rest, shorten(report.groups[group])),
        tables=tables,
    )
    finding: Finding | None
    if count == 1:
        score, finding = _of_heaps(draft, kind)
        return score, finding if score > _CLEAR else None

    linear, strongest = dependence(tables.joint, kind == "triple")
    if kind in ("gaps", "subgroup"):
        score, finding = _of_subgroup(draft, kind)
    elif kind in ("residual", "lookup"):
        score, finding = _of_residuals(draft, kind)
    else:
        is_linear = (
            kind == "pair" and linear > 0.8 * strongest and not any(a.mark for a in draft.axes)
        )
        score, finding = strongest, _of_correlation(draft) if is_linear else _of_box(draft)
    explained = relation.alone <= report.alpha and strongest < _CERTAIN
    return (0, None) if explained or score < _CLEAR else (score, finding)


def _of_correlation(draft: Finding) -> Finding:
    (first, second), (before, after) = draft.axes, draft.tables.correlations
    digits = 3 if abs(after - before) < 0.03 else 2
    return draft._replace(
        sentence=f"The rank correlation of {first.name} and {second.name} is {after:.{digits}f} in "
        f"{draft.sides[1]}, against {before:.{digits}f} in {draft.sides[0]}"
    )


def _of_box(draft: Finding) -> Finding | None:
    joint, (first, second, *third) = draft.tables.joint, draft.axes
    _, box, shares = best_box(joint, bool(third))
    if not box:
        return None
    conditions = [
        first.within(box[0], joint.any(axis=(0, 2, 3))),
        second.within(box[1], joint.any(axis=(0, 1, 3))),
    ]
    tables = draft.tables
    for axis in third:
        conditions.append(axis.within(box[2].repeat(BINS // 2), np.ones(BINS, bool)))
        tables = tables._replace(joint=joint * box[2])
    sentence = f"Rows where {', and '.join(conditions)}, are {_in_both(draft, shares)}"
    return draft._replace(sentence=sentence, line="".join(conditions[2:]), tables=tables)


def _of_subgroup(draft: Finding, kind: str) -> tuple[Scalar, Finding | None]:
    (first, second), tables = draft.axes, draft.tables
    score, inside = best_subgroup(tables.by_second)
    if not score:
        return 0, None
    counts = tables.by_second.sum(axis=1)
    means = ratio(tables.sums @ inside, counts @ inside)
    where = f"Where {second.within(inside, counts.any(axis=0))}"
    if kind == "gaps":
        sentence, line = (
            f"{where}, {first.mark} in {_in_both(draft, means)}",
            f"share where {first.mark}",
        )
    else:
        sentence = f"{where}, {_moved(draft, means)}, given the other columns"
        line = first.residual("the other columns predict")
    return score, draft._replace(sentence=sentence, picture="trend", line=line)


def _of_residuals(draft: Finding, kind: str) -> tuple[Scalar, Finding]:
    (first, second), tables = draft.axes, draft.tables
    totals, counts = tables.by_size.sum(axis=1), tables.by_second.sum(axis=2)
    beyond = tables.by_size[:, ::-1].cumsum(axis=1)[:, -2::-1]
    # A limit among the smaller half of the residuals would say little.
    far_scores = abs(score_of_shares(beyond, totals)) * (np.arange(BINS - 1) >= BINS // 2 - 1)
    level, far = abs(score_of_means(np.arange(BINS), counts)), far_scores.argmax()
    predictors = f"{second.name} predicts" if kind == "lookup" else "the other columns predict"
    draft = draft._replace(picture="histogram", line=first.residual(predictors))
    partner = "" if kind == "lookup" else f", above all {second.name}"
    if level > far_scores[far]:
        moved = _moved(draft, tables.sums.sum(axis=1) / totals)
        alike = second.name if kind == "lookup" else f"the other columns{partner}"
        return level, draft._replace(phrase="", sentence=f"Among rows alike in {alike}, {moved}")
    limit = tables.edges[4, far]
    off = f"lies more than {first.amount(limit)}" if limit else "differs"
    return far_scores[far], draft._replace(
        sentence=f"In {_in_both(draft, beyond[:, far] / totals)}, {first.name} {off} from what "
        f"{predictors}{partner}"
    )


def _of_heaps(draft: Finding, kind: str) -> tuple[Scalar, Finding]:
    (axis,), tables = draft.axes, draft.tables
    counts = tables.by_second.sum(axis=2)
    before, after = means = tables.sums.sum(axis=1) / counts.sum(axis=1)
    if kind == "round":
        line = f"share of round values of {axis.name}"
        sentence = f"The value of {axis.name} is a round number in {_in_both(draft, means)}"
    else:
        line = f"rows that share a row's {axis.name}"
        sentence = (
            f"A row of {draft.sides[1]} shares its {axis.name} with {rounded(after, after)} other "
            f"rows on average, and one of {draft.sides[0]} with {rounded(before, before)}"
        )
    score = abs(score_of_means(np.arange(BINS), counts))
    return float(score), draft._replace(sentence=sentence, picture="share", line=line)


def _moved(draft: Finding, means: Array) -> str:
    (rest, own), gap, axis = draft.sides, means[1] - means[0], draft.axes[0]
    gap /= 1 + axis.in_percent * means[0] / 100
    subject = f"the chance that {axis.mark}" if axis.mark else axis.name
    direction = "higher" if gap > 0 else "lower"
    return f"{subject} is {direction} in {own} than in {rest} by {axis.amount(gap)}"


def _in_both(draft: Finding, shares: Array) -> str:
    return f"{percent(shares[1])} of {draft.sides[1]} and {percent(shares[0])} of {draft.sides[0]}"


def _axis(report: Report, relation: Relations, place: int) -> Axis:
    feature, label = int(relation.features[place]), read_spelled(relation.labels[place])
    name, kind, mark = shorten(report.name_of(feature)), report.kinds[feature], ""
    whole = report.name_of(feature)
    if label.startswith(f"{whole} = "):
        mark = f"{name} is {shorten(label.removeprefix(f'{whole} = '))}"
    elif label.endswith(" is missing"):
        mark = f"{name} is missing"
    elif label.endswith(", rare values"):
        mark = f"{name} is among some rare values"
    elif label:
        name, kind = shorten(label), "number"
    elif kind == "boolean":
        mark = f"{name} is true"
    bins = relation.tables.edges[place], relation.tables.centres[place]
    return Axis(name, kind, mark, *bins, in_percent=place == 0 and bool(relation.in_percent))


def _two_sides(tables: Tables, group: int) -> Tables:
    def of_sides(by_group: Array) -> Array:
        return np.stack([np.delete(by_group, group, 0).sum(axis=0), by_group[group]]).astype(float)

    sizes = tables.by_size.sum(axis=1)
    return tables._replace(
        **{
            name: of_sides(getattr(tables, name))
            for name in ("joint", "by_second", "sums", "by_size")
        },
        correlations=ratio(of_sides(tables.correlations * sizes), of_sides(sizes)),
        histograms=tables.histograms._replace(counts=of_sides(tables.histograms.counts)),
    )
