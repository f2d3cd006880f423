"""How the groups, ids and masks that a user passes relate to the tables that they describe."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from swjax.inputs import Data, read_columns, read_entries, require_same_order
from swjax.numerics import is_traced
from swjax.permutation.design import Design, is_name


def has_dependent_rows(design: Design) -> bool:
    """Whether the design expects some rows to be alike, and even equal."""
    return design.paired or design.clusters is not None


def columns_of_design(design: Design, x: Data, y: Data) -> list[Hashable]:
    """The columns of x and y that the design names or repeats."""
    if design.paired:
        require_same_order({"x": x, "y": y})
    given = {"strata": design.strata, "clusters": design.clusters, "where": design.where}
    by_row = {field: ids for field, ids in given.items() if ids is not None and not is_name(ids)}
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
