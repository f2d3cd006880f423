"""From a test's common arguments to the rows that take part and the splits to compare."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.edge import require
from swjax.core.numerics import Array, Scalar
from swjax.core.sorting import count_by
from swjax.core.tracing import is_traced
from swjax.inputs import (
    Data,
    Features,
    Kinds,
    Pair,
    Pool,
    capacity_for,
    check_count,
    check_key,
    check_level,
    check_probability,
    collect,
    pool_pair,
    read_numbers,
    read_tables,
)
from swjax.permutation.chains import end_to_end
from swjax.permutation.clusters import are_copies, with_like_sizes
from swjax.permutation.decision import Schedule
from swjax.permutation.design import Design, check_design, with_columns_read
from swjax.permutation.grouping import in_shared_strata, lay_out_design, require_shared_strata
from swjax.permutation.ids import Grouping, columns_of_design, read_grouping
from swjax.permutation.layout import Layout, first_appearance
from swjax.permutation.serial import thinned
from swjax.permutation.weighting import (
    Tilt,
    chances_by_ratio,
    chances_by_weight,
    columns_of_weights,
    read_weighting,
    thin,
    tilt_of,
)

# Masses are counted in int32, a window of values at a time.
MOST_ROWS = 2**25
# An enumeration cannot stop early, so under `stop_after` it must be short.
_MOST_ENUMERATED_WHEN_STOPPING = 10_000


class Scheme(NamedTuple):
    """What is known of a design when the code is compiled.

    Attributes:
        enumerated: Whether the splits are so few that all are used. None if that is traced.
        stratified: Whether there are strata or pairs.
        clustered: Whether there are clusters, so that n and m vary between splits.
        crossing: Whether there are strata other than pairs, so that a change may go both ways.
        tilted: Whether a ratio of densities makes some splits likelier than others.
    """

    enumerated: bool | None
    stratified: bool
    clustered: bool
    crossing: bool
    tilted: bool = False

    @property
    def free(self) -> bool:
        return not (self.stratified or self.clustered or self.tilted)


class Given(NamedTuple):
    """What the samples came with, before the design left anything out.

    Attributes:
        rows: Of each sample.
        strata, clusters: How many there were, if the design has any.
        columns: Those that belong to the design, and so are no features.
    """

    rows: tuple[int, ...]
    strata: Array | None
    clusters: Array | None
    columns: tuple[Hashable, ...]

    @classmethod
    def of(cls, rows: Sequence[int], grouping: Grouping, columns: Iterable[Hashable]) -> "Given":
        mask = np.ones(sum(rows), bool) if grouping.where is None else grouping.where
        counts = (
            None if ids is None else (count_by(first_appearance(ids, mask), mask) > 0).sum()
            for ids in grouping[:2]
        )
        return cls(tuple(rows), next(counts), next(counts), tuple(dict.fromkeys(columns)))


class Plan(NamedTuple):
    """A test's checked arguments.

    Attributes:
        pair: The rows. Where it is known which take part, the others are left out.
        kept: Each row's place among those that were given.
        num_splits: How many splits the design has, up to ``layout.MANY``.
        enumerated: Whether they are so few that all are used.
        valid: False if anything traced was bad.
        features: What the pair's columns stand for.
        weights, tilt: Those of the rows, unless they have been thinned by them.
        whole: If they have, the plan of the weighted rows, which is the one to report on.
        members: (K, N) the rows of each group, if those are not just x and y.
    """

    key: jax.Array
    pair: Pair
    given: Given
    kept: np.ndarray
    design: Design
    layout: Layout
    valid: Array
    features: Features
    num_splits: Array = None
    enumerated: Array = None
    alpha: Array = None
    num_permutations: int = 0
    stop_after: int | None = None
    weights: Array | None = None
    tilt: Tilt | None = None
    whole: Any = None
    members: Array | None = None

    @property
    def sizes(self) -> tuple[int, ...]:
        """The rows that the samples came with."""
        return self.given.rows

    @property
    def scheme(self) -> Scheme:
        crossing, clustered = self.design.strata is not None, self.design.clusters is not None
        enumerated = None if is_traced(self.enumerated) else bool(self.enumerated)
        stratified = bool(self.design.paired) or crossing
        return Scheme(enumerated, stratified, clustered, crossing, self.tilt is not None)

    @property
    def capacity(self) -> int:
        return capacity_for(len(self.layout.mask))

    @property
    def equal_sizes(self) -> bool:
        """Whether n = m is known to hold in every split."""
        if is_traced(self.pair.in_x) or self.design.clusters is not None:
            return False
        return bool(self.pair.in_x.sum() == self.pair.in_y.sum())

    @property
    def schedule(self) -> Schedule:
        counts = self.num_permutations, self.stop_after, self.num_splits, self.enumerated
        return Schedule(self.alpha, self.valid, *counts)

    def for_report(self) -> "Plan":
        """The plan without the user's own ids and masks, which its layout has replaced."""
        design = self.design
        strata, clusters = (
            None if ids is None else "given" for ids in (design.strata, design.clusters)
        )
        whole = self.whole and self.whole.for_report()
        return self._replace(
            design=Design(design.paired, strata, clusters, design.serial), whole=whole
        )

    def described(self) -> "Plan":
        """The plan whose rows a report describes."""
        return self.whole._replace(alpha=self.alpha) if self.whole else self

    def as_given(self, values: Array, fill: float | bool) -> Array:
        """The values of the plan's rows among all that the samples came with."""
        place = np.full(sum(self.sizes), -1)
        place[self.kept] = np.arange(len(self.kept))
        return xp.where(place < 0, fill, values[place])

    def pool(self, power: float = 1) -> Pool:
        """The rows in normalised units, for a statistic that sums lengths to this power."""
        return pool_pair(self.pair, power=power)

    def smallest_pvalue(self, two_sided: bool = True) -> Array:
        """The p-value of a split that beats all the others of the design."""
        return (1 + (two_sided & self.layout.is_symmetric())) / self.num_splits * (1 - 1e-6)

    def for_test(
        self, alpha: Array, num_permutations: int, stop_after: int | None, two_sided: bool = True
    ) -> "Plan":
        """The plan with its splits, from settings that have passed ``check_settings``.

        ``alpha`` is None if the caller gives only p-values, and makes no decision.
        """
        plan = self._replace(
            alpha=alpha,
            num_permutations=num_permutations,
            stop_after=stop_after,
        ).with_layout(self.layout, two_sided)
        return plan._replace(valid=plan.valid & _check_axes(plan, two_sided))

    def with_layout(self, layout: Layout, two_sided: bool = True) -> "Plan":
        """The plan for these splits, with a level at which they can reject."""
        count, most = layout.num_splits(), self.num_permutations + 1
        enumerated = count <= (
            min(most, _MOST_ENUMERATED_WHEN_STOPPING) if self.stop_after else most
        )
        enumerated = enumerated if self.tilt is None else np.False_
        plan = self._replace(layout=layout, num_splits=count, enumerated=enumerated)
        if self.alpha is None:
            return plan
        if is_traced(enumerated) or not enumerated:
            plan = plan._replace(alpha=check_level(self.alpha, self.num_permutations))
        return plan._replace(valid=plan.valid & _check_units(plan, two_sided))


def plan_test(
    key: jax.Array,
    x: Data,
    y: Data,
    design: Design | None,
    alpha: Array,
    num_permutations: int,
    stop_after: int | None,
    *,
    two_sided: bool = True,
    **options: Any,
) -> Plan:
    """Check what every test takes.

    Args:
        two_sided: Whether the statistic stays the same when x and y are swapped.
        options: As for ``plan_samples``.
    """
    settings = check_settings(alpha, num_permutations, stop_after)
    return plan_samples(key, x, y, design, "test", **options).for_test(*settings, two_sided)


def check_settings(
    alpha: Array, num_permutations: Any, stop_after: Any
) -> tuple[Scalar, int, int | None]:
    """Call it before reading the data, which can take long or use up an iterator."""
    return (
        check_probability("alpha", alpha),
        check_count("num_permutations", num_permutations),
        None if stop_after is None else check_count("stop_after", stop_after),
    )


def plan_samples(
    key: jax.Array,
    x: Data,
    y: Data,
    design: Design | None,
    use: Literal["test", "features", "effect"],
    *,
    max_rows: int = MOST_ROWS,
    advice: str = "",
    tables: bool = False,
    kinds: Kinds | None = None,
    can_mask: bool = True,
    can_tilt: bool = False,
) -> Plan:
    """The rows that take part and their layout, with no splits planned yet.

    Args:
        use: One test of the samples, a test of each feature, or an effect size. Tests shuffle
            units between the samples. An effect size only resamples them.
        max_rows, advice: Its limit, and what to do beyond it.
        tables: Whether to encode text, dates and missing values, which are otherwise refused.
        kinds: What the user says that some of those columns hold.
        can_mask: Whether the statistic can leave out rows that only a traced value names.
        can_tilt: Whether it centres each label on the row's own share of the splits, and so can
            take tilted ones. Otherwise a ratio of densities thins the rows.
    """
    key, design = check_key(key), check_design(design)
    x, y, design = end_to_end(collect("x", x), collect("y", y), design)
    columns = columns_of_design(design, x, y) + columns_of_weights(design, {"x": x, "y": y})
    design = with_columns_read(design, x, y)
    read = partial(read_tables, kinds=kinds) if tables else read_numbers
    samples = read({"x": x, "y": y}, drop=columns, max_rows=max_rows, advice=advice)
    sizes = samples.sizes[0], samples.sizes[1]
    grouping = read_grouping(design, sizes)
    weighting = read_weighting(design, x, y, sizes, grouping.where) if design.is_weighted else None
    if weighting and not xp.surely(weighting.mask.all()):
        grouping = grouping._replace(where=weighting.mask)
    pair, features = samples.encode(grouping.where)
    valid, given = pair.valid, Given.of(sizes, grouping, columns)
    if grouping.strata is not None and not design.paired:
        valid &= require_shared_strata(grouping.strata, pair.mask)
    if design.serial:
        parts = {"x": slice(sizes[0]), "y": slice(sizes[0], None)}
        keep, long_enough = thinned(pair.rows, pair.mask, parts, design, use == "test")
        pair, valid = pair.only(keep), valid & long_enough
    finish = partial(_lay_out_rows, key, given, design, grouping, features, can_mask)
    if weighting is None:
        return finish(pair, valid, permuted=use != "effect")

    whole = finish(pair, valid & weighting.valid, permuted=False)
    whole = whole._replace(weights=weighting.weights[whole.kept])
    if use == "effect":
        return whole
    unit = grouping.strata if design.paired else grouping.clusters
    if weighting.log_ratio is None:
        rows = pair.rows if unit is None else None
        chances, enough = chances_by_weight(weighting.weights, pair.members(), "xy", rows)
    else:
        tilt, enough = tilt_of(weighting.log_ratio, pair.in_x, pair.in_y)
        if can_tilt and grouping.strata is None:
            tilt = jax.tree.map(lambda by_row: by_row[whole.kept], tilt)
            return whole._replace(tilt=tilt, valid=whole.valid & enough)
        chances = chances_by_ratio(tilt, pair.in_x, pair.mask)
    pair = pair.only(thin(key, chances, pair.mask, unit))
    enough &= require(pair.in_x.any() & pair.in_y.any(), "The weights leave no rows to compare.")
    return finish(pair, whole.valid & enough, permuted=True)._replace(whole=whole)


def _lay_out_rows(
    key: jax.Array,
    given: Given,
    design: Design,
    grouping: Grouping,
    features: Features,
    can_mask: bool,
    pair: Pair,
    valid: Array,
    permuted: bool,
) -> Plan:
    """The plan of the pair's rows, less those that could not be shuffled if they are to be."""
    if permuted and grouping.strata is not None and not design.paired:
        keep = in_shared_strata(grouping.strata, pair.in_x, pair.in_y)
        pair = pair.only(keep) if can_mask or not is_traced(keep) else pair
    if permuted and grouping.clusters is not None:
        keep, alike = match_cluster_sizes(
            pair.rows, pair.members(), grouping.clusters, grouping.strata, can_mask
        )
        pair, valid = pair.only(keep), valid & alike

    require(
        can_mask or not is_traced(pair.mask),
        "With a traced design, which rows take part is not known when the statistic is "
        "compiled. Write it as statistic(rows, in_x, where), and use only the rows in `where`.",
    )
    kept = np.arange(len(pair.rows))
    if not is_traced(pair.mask) and not pair.mask.all():
        kept = kept[pair.mask]
        pair = pair._replace(rows=pair.rows[kept], in_x=pair.in_x[kept], in_y=pair.in_y[kept])
        grouping = jax.tree.map(lambda entries: entries[kept], grouping)
        features = features.take(kept)
    layout, sound = lay_out_design(grouping, pair.in_x, pair.in_y, shared_clusters=not permuted)
    return Plan(key, pair, given, kept, design, layout, valid & sound, features)


def match_cluster_sizes(
    rows: Array, members: Array, ids: Array, strata: Array | None, can_mask: bool
) -> tuple[Array, Array]:
    """The rows that ``with_like_sizes`` keeps, and whether a traced call can test them."""
    keep, mask = (
        with_like_sizes(members, ids, strata, are_copies(rows, members, ids)),
        members.any(0),
    )
    if can_mask or not is_traced(keep):
        return keep, np.True_
    # The statistic needs its rows now, so they are chosen without the traced values if they can be.
    now = with_like_sizes(members, ids, strata, np.False_)
    now = mask if is_traced(now) else now
    return now, (now == keep).all()


def level_to_plan_for(alpha: float | Array) -> float:
    """The level that sets counts of splits, which a traced one cannot do."""
    return 0.05 if is_traced(alpha) else float(alpha)


def _check_units(plan: Plan, two_sided: bool) -> Array:
    """Refuse a design that can never reject. A tiny free sample gets its p-value all the same."""
    if not (plan.scheme.stratified or plan.scheme.clustered or plan.design.serial or plan.whole):
        return True
    smallest = plan.smallest_pvalue(two_sided)

    def message() -> str:
        units = "pairs" if plan.design.paired else "clusters" if plan.scheme.clustered else "rows"
        if plan.design.serial:
            n, m = plan.pair.members().sum(axis=1)
            units += f": thinning left {n} and {m} effective rows"
        elif plan.whole:
            units += ", or more even weights"
        return (
            f"There are too few units to ever reject: the design allows {plan.num_splits} splits, "
            f"so the smallest p-value is {smallest:.3g}, above alpha={plan.alpha:g}. "
            f"Use more {units}."
        )

    return require(smallest <= plan.alpha, message)


def _check_axes(plan: Plan, two_sided: bool) -> Array:
    """A few very long rows that can never reject are most likely not observations at all."""
    dim = plan.features.is_value.sum()
    if dim < 5 * sum(plan.sizes):
        return True
    # A strict alpha alone does not make them so. With none, three replicates a side are a study.
    level = 0.25 if plan.alpha is None else max(level_to_plan_for(plan.alpha), 0.05)
    return require(
        plan.smallest_pvalue(two_sided) <= level,
        f"x and y have {plan.sizes[0]} and {plan.sizes[1]} rows of {dim} values each, too few rows "
        "for any split to reject. Check the layout: the first axis must count the observations. "
        "Transpose (features, draws), give Design(chains=...) for (chains, draws, d), and pass "
        "several parameter arrays as a dict.",
    )
