"""From one table with a group for each row, to a plan for any choice of its groups."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core.edge import require, require_static
from swjax.inputs import (
    Data,
    Features,
    Kinds,
    Pair,
    capacity_for,
    check_key,
    collect,
    read_column,
    read_entries,
    read_tables,
)
from swjax.permutation.design import Design, check_design, is_name
from swjax.permutation.grouping import check_units
from swjax.permutation.ids import Grouping, columns_repeating, read_ids, read_mask
from swjax.permutation.layout import MANY, first_appearance, lay_out
from swjax.permutation.plan import Plan, match_cluster_sizes
from swjax.permutation.serial import thinned

MOST_GROUPS = 50


class Grouped(NamedTuple):
    """The rows that take part, sorted by group.

    Attributes:
        names: The groups, in sorted order.
        sizes: The rows that each came with, less those that the user masked.
        group: Each row's place among them.
        stratum, cluster: Each row's ids, if there are any.
    """

    key: jax.Array
    pair: Pair
    features: Features
    names: list[Hashable]
    sizes: list[int]
    group: np.ndarray
    stratum: Any
    cluster: Any
    design: Design

    @property
    def capacity(self) -> int:
        return capacity_for(len(self.group))

    def members(self) -> np.ndarray:
        return self.group == np.arange(len(self.names))[:, None]

    def plan(
        self, groups: list[int], alpha: Any, num_permutations: int, stop_after: int | None
    ) -> tuple[Plan, np.ndarray]:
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
        sizes, features = (int(pair.in_x.sum()), int(pair.in_y.sum())), self.features.take(kept)
        plan = Plan(self.key, pair, sizes, kept, self.design, layout, pair.valid, features)
        # The splits are always drawn, since only those of two groups can be enumerated.
        plan = plan._replace(num_splits=np.int32(MANY), enumerated=np.False_, alpha=alpha)
        return plan._replace(num_permutations=num_permutations, stop_after=stop_after), of_unit


def read_groups(
    key: jax.Array, data: Data, by: Any, design: Design | None, kinds: Kinds | None, max_rows: int
) -> Grouped:
    """Check what ``compare`` takes."""
    key, data, design = check_key(key), collect("data", data), check_design(design, samples=1)
    given = {"by": by, **{field: getattr(design, field) for field in Grouping._fields}}
    require(by is not None, "by must name a column or list the groups.")
    require_static("by and the design", given)
    entries = {
        field: read_column("data", data, value) if is_name(value) else read_entries(field, value)
        for field, value in given.items()
        if value is not None
    }
    drop = [value for value in given.values() if is_name(value)]
    for field in (field for field in entries if not is_name(given[field])):
        drop += columns_repeating(field, [given[field]], {"data": data})
    tables = read_tables(
        {"data": data}, kinds=kinds, drop=drop, max_rows=max_rows, advice="Draw a subsample."
    )
    (size,) = tables.sizes
    for field, values in entries.items():
        require(
            len(values) == size, f"{field} has {len(values)} entries, but data has {size} rows."
        )
    where = read_mask([entries["where"]]) if "where" in entries else np.ones(size, bool)
    ids: list[Any] = [
        read_ids(field, [entries[field]], where, ["data"]) if field in entries else None
        for field in ("by", "strata", "clusters")
    ]
    (names, group), stratum, cluster = _in_sorted_order(entries["by"], ids[0], where), *ids[1:]
    (pair, features), sizes = tables.encode(where), np.bincount(group[where]).tolist()

    if design.paired:
        stratum, where = _match_rows(group, where, len(names))
    if design.serial:
        where = _thin(pair, group, where, names, design)
    if cluster is not None:
        members = (group == np.arange(len(names))[:, None]) & where
        where, alike = match_cluster_sizes(pair.rows, members, cluster, stratum, can_mask=False)
        pair = pair._replace(valid=pair.valid & alike)
    kept = np.flatnonzero(where)[np.argsort(group[where], kind="stable")]
    group, stratum, cluster = jax.tree.map(lambda by_row: by_row[kept], (group, stratum, cluster))
    _check_units(group, stratum, cluster)
    pair = pair._replace(rows=pair.rows[kept], in_x=group == 0, in_y=group > 0)
    design = dataclasses.replace(design, where=None)
    return Grouped(key, pair, features.take(kept), names, sizes, group, stratum, cluster, design)


def _in_sorted_order(labels: np.ndarray, ids: np.ndarray, where: np.ndarray) -> tuple[list, Any]:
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
    return [names[place] for place in order], places[ids]


def _match_rows(group: np.ndarray, where: np.ndarray, count: int) -> tuple[Any, Any]:
    """Row i of every group belongs together, and a set takes part only if it is whole."""
    require(
        group.min() >= 0 and np.ptp(np.bincount(group)) == 0,
        "Paired groups need the same number of rows. To match rows by an id, give it as strata.",
    )
    stratum = np.argsort(np.argsort(group, kind="stable")) % (len(group) // count)
    return stratum, np.bincount(stratum, where)[stratum] == count


def _thin(pair: Pair, group: np.ndarray, where: np.ndarray, names: list, design: Design) -> Any:
    require_static("compare thins a series on the host, so under serial the data", pair.rows)
    parts = {f"Group {n!r}": np.flatnonzero(group == k) for k, n in enumerate(names)}
    keep = np.zeros_like(where)
    keep[np.concatenate([*parts.values()])] = thinned(pair.rows, where, parts, design)[0]
    return keep


def _check_units(group: np.ndarray, stratum: Any, cluster: Any) -> None:
    mask = np.ones(len(group), bool)
    stratum, cluster = (i if i is None else first_appearance(i, mask) for i in (stratum, cluster))
    check_units(group, mask, stratum, cluster, "two groups")
    require(
        cluster is None or len(np.unique(cluster)) > group.max() + 1,
        "Every group is a single cluster, so no shuffle could ever reject. Use more clusters.",
    )
