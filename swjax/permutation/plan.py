"""From a test's common arguments to the rows that take part and the splits to compare."""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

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
    is_plain,
    pool_pair,
    read_numbers,
    read_tables,
    require,
)
from swjax.numerics import is_traced
from swjax.permutation.chains import end_to_end
from swjax.permutation.clusters import with_like_sizes
from swjax.permutation.design import Design, check_design, with_columns_read
from swjax.permutation.grouping import in_shared_strata, lay_out_design, read_grouping
from swjax.permutation.ids import columns_of_design
from swjax.permutation.layout import Layout
from swjax.permutation.serial import thinned

# Masses are counted in int32, a window of values at a time.
MOST_ROWS = 2**25
# A list cannot stop early, as it is not in random order. So under `stop_after` it must be short.
_MOST_LISTED_WHEN_STOPPING = 10_000


class Scheme(NamedTuple):
    """What is known of a design when the code is compiled.

    Attributes:
        listed: Whether the splits are so few that all are used. None if that is traced.
        stratified: Whether there are strata or pairs.
        clustered: Whether there are clusters, so that n and m vary between splits.
        crossing: Whether there are strata other than pairs, so that a change may go both ways.
    """

    listed: bool | None
    stratified: bool
    clustered: bool
    crossing: bool

    @property
    def free(self) -> bool:
        return not (self.stratified or self.clustered)


class Plan(NamedTuple):
    """A test's checked arguments.

    Attributes:
        pair: The rows. Where it is known which take part, the others are left out.
        sizes: The rows that x and y came with.
        kept: Each row's place among those.
        num_splits: How many splits the design has, up to ``layout.MANY``.
        listed: Whether they are so few that all are used.
        valid: False if anything traced was bad.
        plain: Whether the call runs now, and not under the caller's ``jit`` or ``vmap``.
        features: What the pair's columns stand for.
    """

    key: jax.Array
    pair: Pair
    sizes: tuple[int, int]
    kept: np.ndarray
    design: Design
    layout: Layout
    valid: Any
    plain: bool
    features: Features
    num_splits: Any = None
    listed: Any = None
    alpha: Any = None
    num_permutations: int = 0
    stop_after: int | None = None

    @property
    def scheme(self) -> Scheme:
        crossing, clustered = self.design.strata is not None, self.design.clusters is not None
        listed = None if is_traced(self.listed) else bool(self.listed)
        return Scheme(listed, bool(self.design.paired) or crossing, clustered, crossing)

    @property
    def capacity(self) -> int:
        return capacity_for(len(self.layout.real), self.plain)

    @property
    def equal_sizes(self) -> bool:
        """Whether n = m is known to hold in every split."""
        if is_traced(self.pair.in_x) or self.design.clusters is not None:
            return False
        return bool(self.pair.in_x.sum() == self.pair.in_y.sum())

    def pool(self, power: float = 1) -> Pool:
        """The rows in normalised units, for a statistic that sums lengths to this power."""
        return pool_pair(self.pair, plain=self.plain, power=power)

    def smallest_pvalue(self, two_sided: bool = True) -> Any:
        """The p-value of a split that beats all the others of the design."""
        return (1 + (two_sided & self.layout.is_symmetric())) / self.num_splits * (1 - 1e-6)

    def for_test(
        self, alpha: Any, num_permutations: int, stop_after: int | None, two_sided: bool = True
    ) -> "Plan":
        """The plan with its splits, from settings that have passed ``check_settings``.

        ``alpha`` is None if the caller gives only p-values, and makes no decision.
        """
        plan = self._replace(
            alpha=alpha,
            num_permutations=num_permutations,
            stop_after=stop_after,
            plain=self.plain and not is_traced(alpha),
        ).with_layout(self.layout, two_sided)
        return plan._replace(valid=plan.valid & _check_axes(plan, two_sided))

    def with_layout(self, layout: Layout, two_sided: bool = True) -> "Plan":
        """The plan for these splits, with a level at which they can reject."""
        count, most = layout.num_splits(), self.num_permutations + 1
        listed = count <= (min(most, _MOST_LISTED_WHEN_STOPPING) if self.stop_after else most)
        plan = self._replace(layout=layout, num_splits=count, listed=listed)
        if self.alpha is None:
            return plan
        if is_traced(listed) or not listed:
            plan = plan._replace(alpha=check_level(self.alpha, self.num_permutations))
        return plan._replace(valid=plan.valid & _check_units(plan, two_sided))


def plan_test(
    key: jax.Array,
    x: Data,
    y: Data,
    design: Design | None,
    alpha: Any,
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


def check_settings(alpha: Any, num_permutations: Any, stop_after: Any) -> tuple[Any, int, Any]:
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
    others: Any = None,
    max_rows: int = MOST_ROWS,
    advice: str = "",
    tables: bool = False,
    kinds: Kinds | None = None,
    can_mask: bool = True,
) -> Plan:
    """The rows that take part and their layout, with no splits planned yet.

    Args:
        use: One test of the samples, a test of each feature, or an effect size. Tests shuffle
            units between the samples. An effect size only resamples them.
        others: The caller's own arguments that may be traced.
        max_rows, advice: Its limit, and what to do beyond it.
        tables: Whether to encode text, dates and missing values, which are otherwise refused.
        kinds: What the user says that some of those columns hold.
        can_mask: Whether the statistic can leave out rows that only a traced value names.
    """
    key, design = check_key(key), check_design(design)
    x, y, design = end_to_end(collect("x", x), collect("y", y), design)
    columns, design = columns_of_design(design, x, y), with_columns_read(design, x, y)
    read, permuted = partial(read_tables, kinds=kinds) if tables else read_numbers, use != "effect"
    samples = read({"x": x, "y": y}, drop=columns, max_rows=max_rows, advice=advice)
    sizes = samples.sizes[0], samples.sizes[1]
    grouping = read_grouping(design, sizes)
    pair, features = samples.encode(grouping.where)
    valid = pair.valid
    if design.serial:
        parts = {"x": slice(sizes[0]), "y": slice(sizes[0], None)}
        keep, long_enough = thinned(pair.rows, pair.real, parts, design, use == "test")
        pair, valid = pair.only(keep), valid & long_enough
    if permuted and grouping.strata is not None and not design.paired:
        keep = in_shared_strata(grouping.strata, pair.in_x, pair.in_y)
        pair = pair.only(keep) if can_mask or not is_traced(keep) else pair
    if permuted and grouping.clusters is not None:
        keep, alike = with_like_sizes(
            pair.rows, pair.members(), grouping.clusters, grouping.strata, can_mask
        )
        pair, valid = pair.only(keep), valid & alike

    kept = np.arange(sum(sizes))
    if not is_traced(pair.real) and not pair.real.all():
        kept = kept[pair.real]
        pair = pair._replace(rows=pair.rows[kept], in_x=pair.in_x[kept], in_y=pair.in_y[kept])
        grouping = jax.tree.map(lambda entries: entries[kept], grouping)
        features = features.take(kept)
    layout, sound = lay_out_design(grouping, pair.in_x, pair.in_y, shared_clusters=not permuted)
    plain = is_plain(key, pair.rows, layout, others)
    return Plan(key, pair, sizes, kept, design, layout, valid & sound, plain, features)


def _check_units(plan: Plan, two_sided: bool) -> Any:
    """Refuse a design that can never reject. A tiny free sample gets its p-value all the same."""
    if not (plan.scheme.stratified or plan.scheme.clustered or plan.design.serial):
        return True
    smallest = plan.smallest_pvalue(two_sided)
    if is_traced(smallest, plan.alpha):
        return smallest <= plan.alpha
    units = "pairs" if plan.design.paired else "clusters" if plan.scheme.clustered else "rows"
    if plan.design.serial:
        units += f": thinning left {plan.pair.in_x.sum()} and {plan.pair.in_y.sum()} effective rows"
    return require(
        smallest <= plan.alpha,
        f"There are too few units to ever reject: the design allows {plan.num_splits} splits, so "
        f"the smallest p-value is {smallest:.3g}, above alpha={plan.alpha:g}. Use more {units}.",
    )


def _check_axes(plan: Plan, two_sided: bool) -> Any:
    """A few very long rows that can never reject are most likely not observations at all."""
    dim = plan.features.is_value.sum()
    if dim < 5 * sum(plan.sizes):
        return True
    # A strict alpha alone does not make them so. With none, three replicates a side are a study.
    level = 0.25 if plan.alpha is None else 0.05 if is_traced(plan.alpha) else max(plan.alpha, 0.05)
    return require(
        plan.smallest_pvalue(two_sided) <= level,
        f"x and y have {plan.sizes[0]} and {plan.sizes[1]} rows of {dim} values each, too few rows "
        "for any split to reject. Check the layout: the first axis must count the observations. "
        "Transpose (features, draws), give Design(chains=...) for (chains, draws, d), and pass "
        "several parameter arrays as a dict.",
    )
