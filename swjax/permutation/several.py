"""From one table with a group for each row, to a plan for any choice of its groups."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core.edge import require, require_static
from swjax.core.numerics import Array
from swjax.inputs import (
    Data,
    Features,
    Kinds,
    Pair,
    capacity_for,
    check_key,
    collect,
    print_entries,
    read_column,
    read_columns,
    read_entries,
    read_tables,
    read_weights,
)
from swjax.permutation.design import Design, check_design, is_name, names_in
from swjax.permutation.grouping import check_units, require_shared_strata
from swjax.permutation.ids import Grouping, columns_repeating, cross, read_ids, read_mask
from swjax.permutation.layout import MANY, first_appearance, lay_out
from swjax.permutation.plan import Given, Plan, match_cluster_sizes
from swjax.permutation.serial import thinned
from swjax.permutation.weighting import (
    chances_by_weight,
    columns_of_weights,
    read_part,
    require_one_weight,
    thin,
)

MOST_GROUPS = 50


class Grouped(NamedTuple):
    """The rows that take part, sorted by group.

    Attributes:
        names: The groups, in sorted order.
        labels: How the user's column prints them.
        given: With the rows that each came with, less those that the user masked.
        group: Each row's place among them.
        stratum, cluster: Each row's ids, if there are any.
        whole, weights: If the rows were thinned by their weights, the rows before, and theirs.
    """

    key: jax.Array
    pair: Pair
    features: Features
    names: list[Hashable]
    labels: list[str]
    given: Given
    group: Array
    stratum: Array
    cluster: Array
    design: Design
    whole: Any = None
    weights: Array | None = None

    @property
    def capacity(self) -> int:
        return capacity_for(len(self.group))

    def plan(
        self, groups: Sequence[int], alpha: Array, num_permutations: int, stop_after: int | None
    ) -> tuple[Plan, Array]:
        """The plan for these groups alone, and each unit's place among them, or -1."""
        kept = np.flatnonzero(np.isin(self.group, groups))
        place, mask = np.searchsorted(groups, self.group[kept]), np.ones(len(kept), bool)
        pair = self.pair._replace(rows=self.pair.rows[kept], in_x=place == 0, in_y=place > 0)
        ids = (
            i if i is None else first_appearance(i[kept], mask)
            for i in (self.stratum, self.cluster)
        )
        layout = lay_out(pair.in_x, mask, *ids)
        of_unit = np.full(self.capacity, -1, np.int32)
        of_unit[layout.unit] = place
        features = self.features.take(kept)
        plan = Plan(self.key, pair, self.given, kept, self.design, layout, pair.valid, features)
        plan = plan._replace(members=place == np.arange(len(groups))[:, None])
        if self.weights is not None:
            plan = plan._replace(weights=self.weights[kept])
        if self.whole is not None and len(groups) == len(self.names):
            plan = plan._replace(whole=self.whole.plan(groups, alpha, num_permutations, None)[0])
        # The splits are always drawn, since only those of two groups can be enumerated.
        plan = plan._replace(num_splits=np.int32(MANY), enumerated=np.False_, alpha=alpha)
        return plan._replace(num_permutations=num_permutations, stop_after=stop_after), of_unit


def read_groups(
    key: jax.Array, data: Data, by: Any, design: Design | None, kinds: Kinds | None, max_rows: int
) -> Grouped:
    """Check what ``compare`` takes."""
    key, data = check_key(key), collect("data", data)
    design = check_design(design, samples=1, columns=read_columns("data", data))
    require(by is not None, "by must name a column or list the groups.")
    given = {"by": by, **{field: getattr(design, field) for field in Grouping._fields}}
    given = {field: value for field, value in given.items() if value is not None}
    require_static("by and the design", (given, design.weights))
    entries, drop = (
        {},
        columns_of_weights(replace(design, weights=(design.weights, None)), {"data": data}),
    )
    for field, value in given.items():
        columns = [read_column("data", data, name) for name in names_in(value)]
        entries[field] = columns or [read_entries(field, value)]
        drop += names_in(value) or columns_repeating(field, [value], {"data": data})
    tables = read_tables(
        {"data": data}, kinds=kinds, drop=drop, max_rows=max_rows, advice="Draw a subsample."
    )
    (size,) = tables.sizes
    for field, (values, *_) in entries.items():
        require(
            len(values) == size, f"{field} has {len(values)} entries, but data has {size} rows."
        )
    where = read_mask(entries.pop("where")) if "where" in entries else np.ones(size, bool)
    weights = None
    if design.weights is not None:
        part = read_part("weights", design.weights, "data", data)
        weights = read_weights("weights", part, size, where)
        where = weights > 0
    ids = {f: cross([read_ids(f, [own], where, ["data"]) for own in entries[f]]) for f in entries}
    names, first_rows, group = _in_sorted_order(entries["by"][0], ids["by"], where)
    labels = print_entries(read_columns("data", data)[by] if is_name(by) else by, first_rows)
    stratum, cluster = ids.get("strata"), ids.get("clusters")
    (pair, features), sizes = tables.encode(where), np.bincount(group[where]).tolist()

    if design.paired:
        stratum, where = _match_rows(group, where, len(names))
    elif stratum is not None:
        require_shared_strata(stratum, where)
    of_design = [column for column in drop if not (is_name(by) and column == by)]
    came_with = Given.of(sizes, Grouping(stratum, cluster, where), of_design)
    if design.serial:
        where = _thin(pair, group, where, names, design)
    members, design = group == np.arange(len(names))[:, None], replace(design, where=None)

    def grouped(where: Array, weights: Array | None = None) -> Grouped:
        kept = np.flatnonzero(where)[np.argsort(group[where], kind="stable")]
        ids = jax.tree.map(lambda own: own[kept], (group, stratum, cluster))
        _check_units(*ids)
        rows = pair._replace(rows=pair.rows[kept], in_x=ids[0] == 0, in_y=ids[0] > 0)
        named = key, rows, features.take(kept), names, labels, came_with
        weights = None if weights is None else weights[kept]
        return Grouped(*named, ids[0], ids[1], ids[2], design, weights=weights)

    whole = None if weights is None else grouped(where, weights)
    if weights is not None:
        require_static(
            "compare thins weighted rows on the host, so its data and key", (key, pair.rows)
        )
        unit, called = stratum if design.paired else cluster, [f"group {n!r}" for n in names]
        rows = pair.rows if unit is None else None
        chances = chances_by_weight(weights, members & where, called, rows)[0]
        if design.paired:
            require_one_weight(chances, stratum, where)
        with jax.ensure_compile_time_eval():
            where = thin(key, chances, where, unit)
    if cluster is not None:
        where, alike = match_cluster_sizes(pair.rows, members & where, cluster, stratum, False)
        pair = pair._replace(valid=pair.valid & alike)
    return grouped(where)._replace(whole=whole)


def _in_sorted_order(labels: Array, ids: Array, where: Array) -> tuple[list, Array, Array]:
    """The groups, a row of each, and each row's place among them."""
    used, first = np.unique(ids[where], return_index=True)
    require(
        2 <= len(used) <= MOST_GROUPS,
        f"by gives {len(used):,} groups, but there must be from 2 to the limit of {MOST_GROUPS}.",
    )
    found = labels[where][first]
    names = found.astype("datetime64[us]").tolist() if found.dtype.kind == "M" else found.tolist()
    order = sorted(range(len(names)), key=names.__getitem__)
    places = np.full(ids.max() + 1, -1)
    places[used[order]] = range(len(order))
    return [names[place] for place in order], np.flatnonzero(where)[first[order]], places[ids]


def _match_rows(group: Array, where: Array, count: int) -> tuple[Array, Array]:
    """Row i of every group belongs together, and a set takes part only if it is whole."""
    require(
        group.min() >= 0 and np.ptp(np.bincount(group)) == 0,
        "Paired groups need the same number of rows. To match rows by an id, give it as strata.",
    )
    stratum = np.argsort(np.argsort(group, kind="stable")) % (len(group) // count)
    return stratum, np.bincount(stratum, where)[stratum] == count


def _thin(pair: Pair, group: Array, where: Array, names: list, design: Design) -> Array:
    require_static("compare thins a series on the host, so under serial the data", pair.rows)
    parts = {f"Group {n!r}": np.flatnonzero(group == k) for k, n in enumerate(names)}
    keep = np.zeros_like(where)
    keep[np.concatenate([*parts.values()])] = thinned(pair.rows, where, parts, design)[0]
    return keep


def _check_units(group: Array, stratum: Array, cluster: Array) -> None:
    mask = np.ones(len(group), bool)
    stratum, cluster = (i if i is None else first_appearance(i, mask) for i in (stratum, cluster))
    check_units(group, mask, stratum, cluster, "two groups")
    require(
        cluster is None or len(np.unique(cluster)) > group.max() + 1,
        "Every group is a single cluster, so no shuffle could ever reject. Use more clusters.",
    )
