"""Read the ids and masks that a user passes, and relate them to the tables that they describe."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from swjax.core import xp
from swjax.core.edge import require
from swjax.core.numerics import Array
from swjax.core.tracing import is_traced
from swjax.core.xp import gather
from swjax.inputs import Data, read_columns, read_entries, require_same_order
from swjax.permutation.design import Crossed, Design, in_one_type, names_in


class Grouping(NamedTuple):
    """A design's entries for the rows of x and then of y; None where it has none."""

    strata: Array
    clusters: Array
    where: Array


def read_grouping(design: Design, sizes: tuple[int, int]) -> Grouping:
    """The masks and ids of a design that names no columns, with text ids as numbers."""
    entries = {
        field: [
            _read_field(field, own, sizes)
            for own in (value if isinstance(value, Crossed) else [value])
        ]
        for field in Grouping._fields
        if (value := getattr(design, field)) is not None
    }
    where = read_mask(*entries["where"]) if "where" in entries else None
    strata, clusters = (
        cross([read_ids(field, own, where) for own in entries[field]]) if field in entries else None
        for field in Grouping._fields[:2]
    )
    if design.paired:
        require(
            sizes[0] == sizes[1],
            f"Paired samples need the same number of rows, but x has {sizes[0]} and y has "
            f"{sizes[1]}. To match rows by an id, give it as strata.",
        )
        strata = np.tile(np.arange(sizes[0]), 2)
        if where is not None:  # half a pair could never move, and would only bias the statistic
            where = where & xp.roll(where, sizes[0])
    return Grouping(strata, clusters, where)


def _read_field(field: str, value: Any, sizes: tuple[int, int]) -> list:
    parts = [read_entries(field, part) for part in value]
    for name, part, size in zip("xy", parts, sizes, strict=True):
        if part.shape != (size,):
            raise ValueError(
                f"{field} needs one entry for each row, but has the wrong length for {name}: its "
                f"shape is {part.shape}, and {name} has {size} rows."
            )
    return parts


def read_mask(parts: list) -> Array:
    mask = xp.concatenate(parts)
    if mask.dtype != bool and not is_traced(mask):
        require(
            all(entry in (0, 1) for entry in mask.tolist()),
            "where must hold True or False for each row, with none missing.",
        )
    return mask.astype(bool)


def read_ids(field: str, parts: list, where: Array, names: Sequence[str] = "xy") -> Array:
    """The samples' ids as numbers."""
    if is_traced(parts):
        return xp.concatenate(parts)
    entries = [entry for part in in_one_type(parts) for entry in part.tolist()]
    missing = np.array([entry is None or entry != entry or entry == "" for entry in entries])
    if not is_traced(where):
        missing_here = missing if where is None else missing & where
        row, n = int(missing_here.argmax()), len(parts[0])
        place = f"row {row} of {names[0]}" if row < n else f"row {row - n} of {names[-1]}"
        require(not missing_here.any(), f"{field} has a missing id, in {place}.")
    kinds = {isinstance(e, str) for e, gap in zip(entries, missing, strict=True) if not gap}
    require(len(kinds) < 2, f"{field} mixes text and numbers, so 1 and '1' could be one id or two.")
    codes: dict[Hashable, int] = {}
    ids = np.array([codes.setdefault(entry, len(codes)) for entry in entries], np.int32)
    # Only a traced mask can tell whether a missing id counts.
    return xp.where(missing & where, np.nan, ids) if is_traced(where) else ids


def cross(ids: Sequence[Array]) -> Array:
    """One number for each combination of ids. A missing id, which only traced ones have, stays."""
    if len(ids) == 1:
        return ids[0]
    order = xp.lexsort(ids)
    starts = xp.stack([gather(own, order) != gather(own, xp.roll(order, 1)) for own in ids]).any(
        axis=0
    )
    crossed = xp.cumsum(starts, dtype=np.int32)[xp.argsort(order)]
    known = xp.stack([own == own for own in ids]).all(axis=0)
    return crossed if xp.surely(known.all()) else xp.where(known, crossed, np.nan)


def has_dependent_rows(design: Design) -> bool:
    """Whether the design expects some rows to be alike, and even equal."""
    return design.paired or design.clusters is not None


def columns_of_design(design: Design, x: Data, y: Data) -> list[Hashable]:
    """The columns of x and y that the design names or repeats."""
    if design.paired:
        require_same_order({"x": x, "y": y})
    given = {"strata": design.strata, "clusters": design.clusters, "where": design.where}
    by_row = {field: ids for field, ids in given.items() if ids is not None and not names_in(ids)}
    repeated = (columns_repeating(field, ids, {"x": x, "y": y}) for field, ids in by_row.items())
    return design.columns() + [column for columns in repeated for column in columns]


def columns_repeating(
    field: str, parts: Sequence[Any], tables: Mapping[str, Data]
) -> list[Hashable]:
    """The columns that hold the entries given for ``field``, which makes them no features.

    Passing ``table["site"]`` then means the same as naming that column.

    Args:
        parts: The entries for each of the ``tables``.
    """
    for part, (name, table) in zip(parts, tables.items(), strict=True):
        require_same_order({name: table, field: part})
    columns = [read_columns(name, table) for name, table in tables.items()]
    if is_traced(parts) or not all(columns):
        return []
    entries = [read_entries(field, part) for part in parts]

    def repeats(label: Hashable) -> bool:
        with suppress(ValueError):  # A column of vectors holds no ids.
            return all(
                label in own
                and _are_same_ids(own[label], ids, getattr(part, "name", None) == label)
                for own, ids, part in zip(columns, entries, parts, strict=True)
            )
        return False

    return list(filter(repeats, columns[0]))


def _are_same_ids(column: Data, ids: np.ndarray, same_name: bool) -> bool:
    held = read_entries("The column", column)
    if is_traced(held) or len(held) != len(ids):
        return False
    if same_name:  # The ids may have been recoded, as by astype(str).
        first, second = _as_list(held), _as_list(ids)
        return len({*zip(first, second, strict=True)}) == len({*first}) == len({*second})
    return _as_list(held[:16]) == _as_list(ids[:16]) and _as_list(held) == _as_list(ids)


def _as_list(entries: np.ndarray) -> list[Hashable]:
    return [entry if entry == entry else None for entry in entries.tolist()]
