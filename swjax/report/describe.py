"""From a test's rows and p-values to the record that its result carries."""

import itertools
from collections.abc import Sequence

import jax
import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.sorting import count_by
from swjax.core.xp import by_columns, gather, matmul, totals_along
from swjax.inputs import Features
from swjax.permutation.ids import has_dependent_rows
from swjax.permutation.plan import Plan
from swjax.report.differences import Differences, compare_means
from swjax.report.histograms import count_in_bins
from swjax.report.levels import find_moved, moves_of
from swjax.report.profiles import Profiles, profile_columns
from swjax.report.record import Counts, Report, Texts
from swjax.report.repeats import count_repeats
from swjax.report.study import Study

_HISTOGRAMS = 6


def describe(
    plan: Plan,
    pvalues: Array,
    scores: Array,
    groups: Sequence[str] = "xy",
    profiles: Profiles | None = None,
) -> Report:
    """The report on a plan's rows, whose features have these p-values and strengths of evidence.

    Args:
        profiles: Those of the plan's columns, if they are at hand.
    """
    tested, plan = Study.of(plan).members.sum(axis=1), plan.described()
    pair = plan.pair._replace(rows=plan.pair.rows.astype(np.float64, copy=False))
    features, study = plan.features, Study.of(plan)
    profiles = profiles or profile_columns(pair, features, study)
    first, entries = _columns_to_show(features, profiles.sizes.max(axis=1))
    sizes, columns = features.largest(profiles.sizes), first + entries
    profiles = jax.tree.map(lambda by_column: gather(by_column, columns), profiles)
    # Small p-values tie at their floor, and large ones at 1, where the evidence still orders them.
    order = np.lexsort((-sizes.max(axis=1), -scores * (pvalues > 0.5), pvalues))

    masses = study.masses(np.ones((1, len(pair.rows)), bool), pair.rows.dtype)[0]
    missing = np.zeros((len(features.kinds), len(masses)))
    if features.gaps:
        shares = matmul(np.stack([*features.gaps.values()]).astype(masses.dtype), masses.T)
        missing = np.equal.outer(range(len(missing)), [*features.gaps]) @ ratio(
            shares, masses.sum(1)
        )
    moved = {
        f: find_moved(codes, features.levels[f], masses) for f, codes in features.codes.items()
    }
    shown, pairs = order[:_HISTOGRAMS], [*itertools.combinations(range(len(groups)), 2)]
    values, known = gather(pair.given.T, columns), np.ones((len(columns), len(pair.rows)), bool)
    # A gap in a category is one more level, so there it counts.
    for feature in features.gaps.keys() - moved.keys():
        known[feature] = ~features.gaps[feature]
    entries, differences = np.tile(entries, (len(pairs), 1)), []
    for place, two in enumerate(pairs):
        for feature, (levels, codes) in moved.items():
            entries[place, feature] = level = moves_of(levels.shares[:, two]).round(9).argmax()
            values[feature] = features.codes[feature] == codes[level]
        differences.append(_differences(values, known, features, *study.of_pair(*two)))
    left_out = [
        *features.left_out,
        *((name, "as part of the design") for name in plan.given.columns),
    ]
    return Report(
        groups=Texts(groups),
        names=Texts(map(str, features.names or ())),
        kinds=Texts(features.kinds),
        left_out=Texts(str(name) for name, _ in left_out),
        reasons=Texts(reason for _, reason in left_out),
        counts=_counts(plan, study, tested),
        alpha=0.05 if plan.alpha is None else plan.alpha,
        order=order,
        profiles=profiles,
        entries=entries,
        sizes=sizes,
        differences=jax.tree.map(lambda *by_pair: np.stack(by_pair), *differences),
        histograms=count_in_bins(values[shown], known[shown], study, gather(profiles.ends, shown)),
        missing=missing,
        levels={feature: levels for feature, (levels, _) in moved.items()},
        repeats=None
        if has_dependent_rows(plan.design)
        else count_repeats(pair.rows, study.members),
    )


def _columns_to_show(features: Features, sizes: Array) -> tuple[Array, Array]:
    """Each feature's first column, and how far after it a vector's most changed entry stands."""
    first = np.searchsorted(features.owners[features.owners >= 0], range(len(features.kinds)))
    entries = np.zeros(len(first), np.int32)
    for feature in np.flatnonzero(np.array(features.kinds) == "vector"):
        own = (features.owners == feature) & features.is_value
        entries = entries + (np.arange(len(first)) == feature) * sizes[own].argmax()
    return first, entries


def _differences(
    values: Array, known: Array, features: Features, rows: Array, study: Study
) -> Differences:
    is_rate = np.isin(features.kinds, ["category", "boolean"])
    candidates = np.bincount(features.owners[features.is_value], minlength=len(is_rate)).clip(1)
    for feature, names in features.levels.items():
        candidates[feature] = len(names) if len(names) > 2 else 1

    def of_block(own: slice) -> Differences:
        return compare_means(
            values[own, rows], known[own, rows], study, is_rate[own], candidates[own]
        )

    return by_columns(of_block, values.T)


def _counts(plan: Plan, study: Study, tested: Array) -> Counts:
    design, mask = plan.design, study.members.any(axis=0)

    def of_units(ids: Array | None, given: Array | None) -> Array | None:
        return None if ids is None else np.array([(count_by(ids, mask) > 0).sum(), given])

    one_mix = np.True_
    if study.stratum is not None:
        present = totals_along(study.stratum, study.members * 1, len(mask)) > 0
        one_mix = present.all(axis=0).any()
    words = {
        "pairs": design.paired,
        "strata": design.strata is not None,
        "clusters": design.clusters is not None,
        "serial": design.serial,
    }
    weighted = None
    if study.weights is not None:
        own = study.weights * study.members
        weighted = np.stack([own.sum(axis=1) ** 2 / (own**2).sum(axis=1), tested])
    return Counts(
        rows=np.stack([study.members.sum(axis=1), np.array(plan.given.rows)]),
        strata=of_units(study.stratum, plan.given.strata),
        clusters=of_units(study.unit, plan.given.clusters),
        one_mix=one_mix,
        design=Texts(word for word, applies in words.items() if applies),
        weighted=weighted,
    )
