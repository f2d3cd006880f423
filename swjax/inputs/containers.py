"""Read the containers that users hold as arrays, without rounding them."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import jax
import narwhals.stable.v2 as nw
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.inputs import frames
from swjax.inputs.arrays import (
    TAKE_TABLES,
    NotNumericError,
    as_array,
    is_missing,
    read_stored,
    require_size,
    shape_of,
)
from swjax.inputs.tables import canonical, columns_of, entry_names, require_distinct

Data: TypeAlias = Any
"""An array, a nested list, a frame, a series, a dict of arrays, a tensor or a sparse matrix."""

_MOST_NAMES_SHOWN = 10


class Block(NamedTuple):
    """Features that are stored in one type. ``values`` is as ``read_stored`` gives it."""

    values: Any
    names: tuple[Hashable, ...] | None


def read_array(name: str, data: Data) -> Any:
    """``data`` as a real NumPy array or a tracer, with NaN for missing entries."""
    data = open_container(name, data)
    require_size(name, measure(name, data))
    blocks = read_blocks(name, data)
    arrays = [_without_masks_or_objects(block.values) for block in blocks]
    if blocks[0].names is None:
        return arrays[0]
    return xp.concatenate(arrays, axis=1)


def column_names(data: Data) -> list[Hashable] | None:
    """The column names of a table, or None for any other container."""
    data = open_container("The table", data)
    if isinstance(data, nw.DataFrame | nw.LazyFrame):
        return list(map(canonical, data.collect_schema().names()))
    return list(data) if isinstance(data, dict) else None


def collect(name: str, data: Data) -> Data:
    """A lazy frame as an eager one, and anything else as it is.

    A query may order its rows differently on each run, so whoever reads it twice must collect it.
    """
    frame = data if _is_plain_array(data) else frames.wrap(name, data)
    if not isinstance(frame, nw.LazyFrame):
        return data
    require_size(name, frames.frame_shape(frame, ()))
    return frame.collect()


def read_columns(name: str, table: Data) -> dict[Hashable, Data]:
    """A table's unread columns by name. Any other container has none."""
    return columns_of(name, open_container(name, collect(name, table))) or {}


def read_column(name: str, table: Data, column: Hashable) -> Any:
    """One column of any type as a 1-D array, with None or NaN for missing entries."""
    columns = read_columns(name, table)
    if not columns:
        raise ValueError(f"{name} is not a table, so it has no column {column!r}.")
    if canonical(column) not in columns:
        raise ValueError(f"{name} has no column {column!r}, only {list_names(list(columns))}.")
    return read_entries(f"Column {column!r} of {name}", columns[canonical(column)])


def read_entries(title: str, data: Data) -> Any:
    """Ids or marks of any type as a 1-D array, with None or NaN for missing entries."""
    if isinstance(data, list | tuple) and any(isinstance(entry, str) for entry in data):
        data = np.fromiter(data, object, len(data))  # NumPy would turn a NaN among them into text
    values = frames.wrap(title, data)
    if isinstance(values, nw.Series):
        nested = values.dtype.is_nested()
    else:
        nested = len(shape_of(values)) != 1
    if nested:
        raise ValueError(f"{title} must have one entry for each row.")
    require_size(title, shape_of(values))
    labels = frames.read_labels(values) if isinstance(values, nw.Series) else values
    return _with_none_for_missing(as_array(title, labels))


def print_entries(data: Data, rows: Array) -> list[str]:
    """Some entries as their own container shows them, with their zones, digits and enums' names."""
    values = frames.wrap("The column", data)
    entries = (
        values[rows.tolist()].to_list()
        if isinstance(values, nw.Series)
        else [data[row] for row in rows]
    )
    stored = read_entries("The column", data)[rows]
    if stored.dtype.kind == "f":  # Python's float would show a float32 with noise in its digits.
        return [str(entry).removesuffix(".0") for entry in stored]
    texts = [entry.name if isinstance(entry, Enum) else str(entry) for entry in entries]
    are_days = not isinstance(entries[0], str) and all(text.endswith(" 00:00:00") for text in texts)
    return [text.removesuffix(" 00:00:00" * are_days) for text in texts]


def list_names(names: Sequence[Hashable]) -> str:
    """Names for a message, cut short if they are many."""
    hidden = len(names) - _MOST_NAMES_SHOWN
    return f"{list(names[:_MOST_NAMES_SHOWN])}" + (f" and {hidden:,} more" if hidden > 0 else "")


def open_container(name: str, data: Data) -> Any:
    """``data`` as a narwhals frame, a dict of columns, or one unnamed part, all still unread."""
    if _is_plain_array(data):
        return data
    if not isinstance(data, list | tuple | Mapping):
        data = frames.wrap(name, data)
    if isinstance(data, nw.DataFrame):  # narwhals lets two columns named NaN through
        require_distinct(name, list(map(canonical, data.columns)))
    if isinstance(data, nw.DataFrame | nw.LazyFrame):
        return data
    columns = columns_of(name, data)
    return data if columns is None else columns


def measure(name: str, opened: Any, drop: Collection[Hashable] = ()) -> tuple[int, ...]:
    """The shape of an opened container. Lists in a column may turn out to hold more."""
    if _is_plain_array(opened):
        return opened.shape
    if isinstance(opened, nw.DataFrame | nw.LazyFrame):
        return frames.frame_shape(opened, drop)
    if isinstance(opened, nw.Series):
        return len(opened), frames.width(opened.dtype)
    if not isinstance(opened, dict):
        return shape_of(opened)
    shapes = {column: measure(name, open_container(name, part)) for column, part in opened.items()}
    for column, shape in shapes.items():
        if not shape:
            raise ValueError(f"Column {column!r} of {name} must have a row for each observation.")
    lengths = {shape[0]: column for column, shape in shapes.items()}
    if len(lengths) > 1:
        found = ", ".join(f"{column!r} has {rows:,}" for rows, column in lengths.items())
        raise ValueError(f"The columns of {name} must have the same number of rows, but {found}.")
    widths = (math.prod(shape[1:]) for column, shape in shapes.items() if column not in drop)
    return next(iter(lengths), 0), sum(widths)


def read_blocks(name: str, opened: Any, drop: Collection[Hashable] = ()) -> list[Block]:
    """The numbers in an opened container: (n, k) blocks with names, or one block without."""
    if _is_plain_array(opened):
        return [Block(read_stored(name, opened), None)]
    if isinstance(opened, nw.LazyFrame):
        opened = opened.collect()
    if isinstance(opened, nw.DataFrame) and not drop and frames.has_one_float_type(opened):
        return [Block(read_stored(name, opened.to_numpy()), tuple(column_names(opened) or ()))]
    if not isinstance(opened, nw.DataFrame | dict):
        return [Block(read_part(name, opened), None)]
    blocks, refused = [], []
    for column, part in leaves(name, opened, drop):
        try:
            blocks.append(_name_features(column, read_part(f"Column {column!r} of {name}", part)))
        except NotNumericError:
            refused.append(column)
    if refused:
        raise ValueError(
            f"{name} has non-numeric columns: {list_names(refused)}. Categories, text and dates "
            f"have no distances. {TAKE_TABLES} take them; or drop or one-hot encode them."
        )
    if not blocks:
        raise ValueError(f"{name} is empty: it has no columns of features.")
    return blocks


def _is_plain_array(data: Data) -> bool:
    return (isinstance(data, np.ndarray) and not data.dtype.names) or isinstance(data, jax.Array)


def leaves(name: str, table: Any, drop: Collection[Hashable]) -> Iterator[tuple[Hashable, Any]]:
    """The columns of a table, with the fields of a struct ``s`` named as ``s.field``."""
    for column, part in (columns_of(name, table) or {}).items():
        if column in drop:
            continue
        part = open_container(name, collect(name, part))
        if isinstance(part, nw.DataFrame | dict):
            yield from ((f"{column}.{field}", leaf) for field, leaf in leaves(name, part, ()))
        else:
            yield column, part


def read_part(name: str, part: Any) -> Any:
    """An opened container without names, as ``read_stored`` gives it."""
    read = frames.read_numbers if isinstance(part, nw.Series) else read_stored
    return read(name, part)


def _name_features(column: Hashable, values: Any) -> Block:
    row_shape = values.shape[1:]
    return Block(values.reshape(len(values), math.prod(row_shape)), entry_names(column, row_shape))


def _without_masks_or_objects(array: Any) -> Any:
    if isinstance(array, np.ma.MaskedArray):
        return np.where(array.mask, np.nan, array.data)
    if array.dtype == object:
        inferred = np.array(array.tolist())
        return inferred.astype(np.float64) if inferred.dtype == object else inferred
    return array


def _with_none_for_missing(labels: np.ndarray) -> np.ndarray:
    if isinstance(labels, np.ma.MaskedArray) and labels.dtype.kind == "f":
        return labels.filled(np.nan)
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        labels = np.ma.masked_where(np.isnat(labels), labels)
    if isinstance(labels, np.ma.MaskedArray) or labels.dtype == object:
        entries = (None if is_missing(label) else label for label in labels)
        return np.fromiter(entries, object, len(labels))
    return labels
