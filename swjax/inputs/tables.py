"""Find the named columns of frames, structs, dicts, record arrays and lists of named rows."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from swjax.inputs.arrays import is_missing, require_size, shape_of
from swjax.inputs.frames import refuse_categories, struct_fields, wrap
from swjax.inputs.indexes import require_same_order


def canonical(column: Hashable) -> Hashable:
    """A name that can be looked up. NaN equals nothing, but one NaN object is found by identity."""
    if isinstance(column, tuple):
        return tuple(map(canonical, column))
    return math.nan if isinstance(column, float | np.floating) and column != column else column


def require_distinct(name: str, columns: Sequence[Hashable]) -> None:
    """Refuse canonical names that could not be told apart."""
    if len(set(columns)) < len(columns):
        repeated = [column for column, count in Counter(columns).items() if count > 1]
        raise ValueError(f"{name} has repeated column names: {repeated}.")


def entry_names(column: Hashable, row_shape: tuple[int, ...]) -> tuple[Hashable, ...]:
    """A name for each number in one row of a column."""
    if math.prod(row_shape) == 1:
        return (column,)
    return tuple(f"{column}{list(index)}" for index in np.ndindex(row_shape))


def saved_index(table: Any) -> list[str]:
    """The columns that were a pandas index until the table was saved as Parquet or CSV."""
    if isinstance(table, nw.LazyFrame):
        names = table.collect_schema().names()
    else:
        names = list(
            table.columns
            if isinstance(table, nw.DataFrame)
            else table
            if isinstance(table, dict)
            else ()
        )
    # In a CSV file the index comes first and has no header, and each trip adds another.
    first = itertools.takewhile(
        re.compile(r"(Unnamed: 0(\.\d+)?)?").fullmatch, map(str, names[:-1])
    )
    return [*first, *filter(re.compile(r"__index_level_\d+__").fullmatch, map(str, names))]


def columns_of(name: str, data: Any) -> dict[Hashable, Any] | None:
    """The unread columns of wrapped, collected data by name, or None if it is no table."""
    if isinstance(data, nw.DataFrame):
        return _by_name(name, zip(data.columns, data.iter_columns(), strict=True))
    if isinstance(data, nw.Series):
        if data.dtype == nw.Object:
            return _columns_of_list(name, data.to_list())
        fields = struct_fields(data)
        return None if fields is None else _by_name(name, fields)
    if isinstance(data, Mapping):
        require_same_order({f"Column {column!r} of {name}": part for column, part in data.items()})
        return _by_name(name, data.items())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {field: data[field] for field in data.dtype.names}
    return _columns_of_list(name, data) if isinstance(data, list | tuple) else None


def _by_name(name: str, parts: Iterable[tuple[Hashable, Any]]) -> dict[Hashable, Any]:
    pairs = [(canonical(column), part) for column, part in parts]
    require_distinct(name, [column for column, _ in pairs])
    return dict(pairs)


def _columns_of_list(name: str, entries: Sequence[Any]) -> dict[Hashable, Any] | None:
    first = next((entry for entry in entries if not is_missing(entry)), None)
    if isinstance(first, Mapping) or hasattr(first, "_asdict"):
        require_size(name, (len(entries), len(first)))  # type: ignore[arg-type]
        return _transpose(name, [_as_record(name, *row) for row in enumerate(entries)])
    if not isinstance(wrap(name, first), nw.Series | nw.DataFrame):
        return None
    require_size(name, shape_of(entries))
    parts = [wrap(name, entry) for entry in entries]
    if all(isinstance(part, nw.Series) for part in parts):
        return _columns_of_series(name, parts)
    if any(isinstance(part, nw.DataFrame) for part in parts):
        raise ValueError(
            f"{name} is a list of frames. Concatenate them, or, if each is one observation, "
            "stack them as arrays with their columns in one order."
        )
    return None


def _columns_of_series(name: str, series: list[Any]) -> dict[Hashable, Any] | None:
    """Series are rows if text labels their entries, and else columns if each has its own name."""
    indexes = [nw.maybe_get_index(one) for one in series]
    labels = [[] if index is None else list(map(canonical, index)) for index in indexes]
    has_text = any(isinstance(label, str) for label in labels[0])
    names = {one.name for one in series if isinstance(one.name, str) and one.name}
    if not has_text and len(names) == len(series):
        if any(row != labels[0] for row in labels):
            raise ValueError(f"The Series in {name} have different indexes; join them in a frame.")
        return {one.name: one for one in series}
    for one in series:
        refuse_categories(name, one.dtype)
    # Windows of one long series have labels too, but no two have the same.
    shared = all(set(row) == set(labels[0]) for row in labels)
    if has_text or (shared and any(row != list(range(len(row))) for row in labels)):
        pairs = zip(labels, series, strict=True)
        rows = [_by_name(name, zip(row, one.to_numpy(), strict=False)) for row, one in pairs]
        return _transpose(name, rows)
    return None


def _as_record(name: str, index: int, row: Any) -> dict[Hashable, Any]:
    if is_missing(row):
        return {}
    if not isinstance(row, Mapping) and not hasattr(row, "_asdict"):
        raise ValueError(f"Row {index} of {name} has no names for its values, but other rows do.")
    return _by_name(name, (row if isinstance(row, Mapping) else row._asdict()).items())


def _transpose(name: str, rows: list[dict[Hashable, Any]]) -> dict[Hashable, Any]:
    columns = dict.fromkeys(column for row in rows for column in row)
    require_size(name, (len(rows), len(columns)))
    return {column: [row.get(column) for row in rows] for column in columns}
