"""From a test's common arguments to the rows that take part and the splits to compare."""

from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.inputs import (
    Data,
    Features,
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
from swjax.permutation.design import Design, check_design, with_columns_read
from swjax.permutation.grouping import lay_out_design, read_grouping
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
    """

    listed: bool | None
    stratified: bool
    clustered: bool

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
        stratified = bool(self.design.paired) or self.design.strata is not None
        listed = None if is_traced(self.listed) else bool(self.listed)
        return Scheme(listed, stratified, self.design.clusters is not None)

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

    def for_test(
        self, alpha: Any, num_permutations: int, stop_after: int | None, two_sided: bool = True
    ) -> "Plan":
        """The plan with its splits, from settings that have passed ``check_settings``."""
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
        alpha = self.alpha
        if is_traced(listed) or not listed:
            alpha = check_level(alpha, self.num_permutations)
        plan = self._replace(layout=layout, num_splits=count, listed=listed, alpha=alpha)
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
    return plan_samples(key, x, y, design, **options).for_test(*settings, two_sided)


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
    *,
    others: Any = None,
    max_rows: int = MOST_ROWS,
    advice: str = "",
    tables: bool = False,
    shared_clusters: bool = False,
) -> Plan:
    """The rows that take part and their layout, with no splits planned yet.

    Args:
        others: The caller's own arguments that may be traced.
        max_rows, advice: Its limit, and what to do beyond it.
        tables: Whether to encode text, dates and missing values, which are otherwise refused.
        shared_clusters: Whether a cluster may hold rows of both samples, which no test can take.
    """
    key, design = check_key(key), check_design(design)
    x, y = collect("x", x), collect("y", y)
    columns, design = design.columns(), with_columns_read(design, x, y)
    read = read_tables if tables else read_numbers
    samples = read({"x": x, "y": y}, drop=columns, max_rows=max_rows, advice=advice)
    sizes = samples.sizes[0], samples.sizes[1]
    grouping = read_grouping(design, sizes)
    pair, features = samples.encode(grouping.where)
    valid = pair.valid
    if design.serial:
        parts = {"x": slice(sizes[0]), "y": slice(sizes[0], None)}
        keep, long_enough = thinned(pair.rows, pair.real, parts, bool(design.paired))
        pair, valid = pair.only(keep), valid & long_enough

    kept = np.arange(sum(sizes))
    if not is_traced(pair.real) and not pair.real.all():
        kept = kept[pair.real]
        pair = pair._replace(rows=pair.rows[kept], in_x=pair.in_x[kept], in_y=pair.in_y[kept])
        grouping = jax.tree.map(lambda entries: entries[kept], grouping)
        features = features.take(kept)
    layout, sound = lay_out_design(grouping, pair.in_x, pair.in_y, shared_clusters)
    plain = is_plain(key, pair.rows, layout, others)
    return Plan(key, pair, sizes, kept, design, layout, valid & sound, plain, features)


def _smallest_pvalue(plan: Plan, two_sided: bool) -> Any:
    return (1 + (two_sided & plan.layout.is_symmetric())) / plan.num_splits * (1 - 1e-6)


def _check_units(plan: Plan, two_sided: bool) -> Any:
    """Refuse a design that can never reject. A tiny free sample gets its p-value all the same."""
    if not (plan.scheme.stratified or plan.scheme.clustered or plan.design.serial):
        return True
    smallest = _smallest_pvalue(plan, two_sided)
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
    # A strict alpha alone does not make them so.
    level = 0.05 if is_traced(plan.alpha) else max(plan.alpha, 0.05)
    return require(
        _smallest_pvalue(plan, two_sided) <= level,
        f"x and y have {plan.sizes[0]} and {plan.sizes[1]} rows of {dim} values each, too few rows "
        "for any split to reject. Check the layout: the first axis must count the observations. "
        "Transpose (features, draws), reshape (chains, draws, d) to (chains * draws, d), and pass "
        "several parameter arrays as a dict.",
    )
