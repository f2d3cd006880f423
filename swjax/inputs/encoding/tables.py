"""Read samples that may be tables, line their columns up, and pool their encoded rows."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import jax
import narwhals.stable.v2 as nw
import numpy as np

from swjax.core import xp
from swjax.inputs.arrays import NotNumericError, as_array
from swjax.inputs.containers import (
    Data,
    collect,
    column_names,
    leaves,
    list_names,
    measure,
    open_container,
)
from swjax.inputs.encoding.columns import Column, Kind, Numbers, read_stored_column
from swjax.inputs.encoding.encoder import Encoder, Table
from swjax.inputs.encoding.features import Features
from swjax.inputs.encoding.requests import Kinds, Request, check_kinds
from swjax.inputs.frames import has_one_float_type
from swjax.inputs.pair import Pair, pair_samples
from swjax.inputs.samples import (
    MAX_ROWS,
    Sample,
    read_samples,
    require_finite,
    require_same_columns,
    require_same_features,
    require_within_limits,
)
from swjax.inputs.tables import canonical, entry_names, require_distinct, saved_index


class Samples(Protocol):
    """Samples whose sizes are known, and that wait for a mask before they are encoded."""

    @property
    def sizes(self) -> tuple[int, ...]: ...

    def encode(self, mask: Any = None) -> tuple[Pair, Features]:
        """The pooled rows as finite numbers. Those outside the (N,) mask may hold anything."""
        ...


class NumericSamples(NamedTuple):
    """Samples in which every column is a feature, and none may have gaps."""

    samples: dict[str, Sample]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(sample.high) for sample in self.samples.values())

    def encode(self, mask: Any = None) -> tuple[Pair, Features]:
        names, samples = zip(*self.samples.items(), strict=True)
        pair = pair_samples(samples, names, marked=mask, settle_rounding=True)
        dim = pair.rows.shape[1]
        by_column = np.arange(dim), np.ones(dim, bool)
        kind: Kind = "number"
        return pair, Features(pair.names, (kind,) * dim, *by_column, {}, {}, {})


class Tables(NamedTuple):
    """Samples with the same columns, as they are stored.

    Attributes:
        strict: The samples that are plain arrays, in which NaN is an error.
        left_out: For each column that is no feature, the reason.
        named: Whether the columns' names are the user's, and not their positions.
    """

    tables: dict[str, Table]
    sizes: tuple[int, ...]
    strict: frozenset[str]
    requests: dict[Hashable, Request]
    left_out: dict[Hashable, str]
    named: bool

    def encode(self, mask: Any = None) -> tuple[Pair, Features]:
        pooled = np.ones(sum(self.sizes), bool) if mask is None else xp.possibly(mask)
        masks = np.split(pooled, np.cumsum(self.sizes)[:-1])
        tables = {
            name: self._marked(name, own) for name, own in zip(self.tables, masks, strict=True)
        }
        encoder = Encoder.fit(tables, self.requests)
        left_out = self.left_out | dict.fromkeys(encoder.identifiers, "as ids or free text")
        if not encoder.fields:
            raise ValueError(
                f"No column is left to compare: {list_names(encoder.identifiers)} hold ids or free "
                "text, nearly all distinct. Embed free text, or name a column's kind in kinds."
            )

        # Rows outside the mask get copies of marked ones, so that every row keeps its number.
        sources = [np.maximum(own.cumsum() - 1, 0) for own in masks]
        encoded = [encoder.transform(table) for table in tables.values()]
        samples = [
            part.sample if own.all() else part.sample.take(rows)
            for part, own, rows in zip(encoded, masks, sources, strict=True)
        ]
        gaps, codes = jax.tree.map(
            lambda *parts: np.concatenate(
                [a[rows] for a, rows in zip(parts, sources, strict=True)]
            ),
            *((part.gaps, part.codes) for part in encoded),
        )
        fields = list(encoder.fields.values())
        features = Features(
            names=tuple(encoder.fields) if self.named else None,
            kinds=tuple(field.kind for field in fields),
            owners=encoded[0].owners,
            is_value=encoded[0].is_value,
            gaps=gaps,
            codes=codes,
            levels={k: field.levels.names for k, field in enumerate(fields) if field.levels},
            left_out=tuple(left_out.items()),
        )
        filled = features.filled(slice(None), len(pooled)).T if gaps else None
        pair = pair_samples(samples, list(tables), marked=mask, settle_rounding=True, filled=filled)
        return pair, features

    def _marked(self, name: str, mask: np.ndarray) -> Table:
        """A sample's rows that take part. The others must not sway what a column is taken for."""
        table = self.tables[name]
        for label, column in table.items() if name in self.strict else ():
            if isinstance(column, Numbers):
                named = column.sample._replace(names=entry_names(label, column.shape))
                require_finite(name, named, mask)
        if mask.all():
            return table
        if not mask.any():
            raise ValueError("where must mark a row in each sample.")
        return {label: column.take(np.flatnonzero(mask)) for label, column in table.items()}


def read_numbers(named: Mapping[str, Data], **options: Any) -> NumericSamples:
    """Read samples of numbers. The options are those of ``read_samples``."""
    return NumericSamples(dict(zip(named, read_samples(named, **options), strict=True)))


def read_tables(
    named: Mapping[str, Data],
    *,
    kinds: Kinds | None = None,
    drop: Collection[Hashable] = (),
    max_rows: int = MAX_ROWS,
    advice: str = "",
    by_column: bool = False,
) -> Samples:
    """As ``read_numbers``, but tables may hold categories, times and missing values.

    Args:
        by_column: Whether to give ``Tables`` even for samples that are blocks of numbers.
    """
    asked, drop = check_kinds(kinds), {*map(canonical, drop)}
    opened = {name: open_container(name, collect(name, data)) for name, data in named.items()}
    strict = frozenset(name for name, data in opened.items() if not _may_have_gaps(data))
    shapes = {name: measure(name, data, drop) for name, data in opened.items()}
    require_within_limits(shapes, max_rows, advice)

    # A wide block is far quicker to read whole.
    if not (asked or by_column) and all(map(_is_one_block, opened.values())):
        with suppress(NotNumericError):
            numeric = read_numbers(opened, drop=drop, max_rows=max_rows, advice=advice)
            if not any(numeric.samples[name].gaps().any() for name in opened.keys() - strict):
                return numeric

    indexes = (column for data in opened.values() for column in saved_index(data))
    left_out: dict[Hashable, str] = {
        column: "as a saved index" for column in indexes if column not in asked
    }
    left_out |= {column: "by request" for column, kind in asked.items() if kind is None}
    tables, is_named, known = _line_up(opened, drop | left_out.keys())
    if unknown := [column for column in asked if column not in known]:
        raise ValueError(f"kinds names {list_names(unknown)}, but the data have no such column.")
    sizes = tuple(next(iter(table.values())).size for table in tables.values())
    requests = {column: kind for column, kind in asked.items() if kind is not None}
    return Tables(tables, sizes, strict, requests, left_out, is_named)


def _line_up(
    opened: Mapping[str, Any], drop: set[Hashable]
) -> tuple[dict[str, Table], bool, set[Hashable]]:
    """Every sample's columns under the same names, whether those are the user's, and all the names
    that the samples have, dropped or not."""
    tables = {
        name: _read_table(name, data, drop) for name, data in opened.items() if _is_table(data)
    }
    require_same_columns({name: tuple(table) for name, table in tables.items()})
    unnamed = {name: _read_unnamed(name, d) for name, d in opened.items() if name not in tables}

    only_series = all(isinstance(data, nw.Series) for data in opened.values())
    if tables:
        first, table = next(iter(tables.items()))
        widths = {label: _width(column) for label, column in table.items()}
    else:
        first, columns = next(iter(unnamed.items()))
        total, label = sum(map(_width, columns)), getattr(opened[first], "name", None) or "values"
        widths = {label: total} if only_series else dict.fromkeys(range(total), 1)
    for name, columns in unnamed.items():
        require_same_features({first: (sum(widths.values()),), name: (sum(map(_width, columns)),)})
        parts = columns if len(columns) == len(widths) else _cut(columns, list(widths.values()))
        tables[name] = {c: part for c, part in zip(widths, parts, strict=True) if c not in drop}
    labels = [label for label in widths if label not in drop]
    lined_up: dict[str, Table] = {name: {c: tables[name][c] for c in labels} for name in opened}
    known = {*widths, *(c for data in opened.values() for c in column_names(data) or ())}
    if not labels:
        raise ValueError("No column is left to compare.")
    return lined_up, only_series or len(unnamed) < len(opened), known


def _read_table(name: str, table: Any, drop: set[Hashable]) -> dict[Hashable, Column]:
    if _is_one_block(table) and len(table):
        labels = column_names(table) or []
        columns = _cut([read_stored_column(name, table.to_numpy())], [1] * len(labels))
        if kept := {c: column for c, column in zip(labels, columns, strict=True) if c not in drop}:
            return kept
    parts = list(leaves(name, table, drop))
    require_distinct(name, [label for label, _ in parts])
    if not parts or not measure(name, parts[0][1])[0]:
        raise ValueError(f"{name} is empty: it has no rows, or no columns of features.")
    return {c: read_stored_column(f"Column {c!r} of {name}", part) for c, part in parts}


def _read_unnamed(name: str, data: Any) -> list[Column]:
    """Numbers as one block, and anything else a column at a time."""
    shape = measure(name, data)
    if not shape or 0 in shape or isinstance(data, jax.Array):
        read_samples({name: data})  # This names what is wrong with such data.
    if len(shape) == 2 and not isinstance(data, nw.Series | jax.Array):
        array = as_array(name, data)
        if array.dtype.kind in "OSUTMm":
            return [read_stored_column(f"Column {k} of {name}", c) for k, c in enumerate(array.T)]
    return [read_stored_column(name, data)]


def _cut(columns: list[Column], widths: list[int]) -> list[Column]:
    """One block of numbers as columns of these widths."""
    block = columns[0]
    if len(columns) > 1 or not isinstance(block, Numbers):
        raise ValueError("A table with vectors can be compared only with a table or with numbers.")
    ends = np.cumsum(widths).tolist()
    return [
        Numbers(
            "vector" if width > 1 else "number",
            block.sample.select(np.arange(end - width, end)),
            (width,) if width > 1 else (),
        )
        for width, end in zip(widths, ends, strict=True)
    ]


def _width(column: Column) -> int:
    return column.sample.high.shape[1] if isinstance(column, Numbers) else 1


def _is_table(opened: Any) -> bool:
    return isinstance(opened, nw.DataFrame | dict)


def _is_one_block(opened: Any) -> bool:
    if isinstance(opened, nw.DataFrame):
        return has_one_float_type(opened) and not saved_index(opened)
    return not isinstance(opened, dict | nw.Series)


def _may_have_gaps(opened: Any) -> bool:
    """A dict of JAX arrays comes from a computation, where NaN means a bug."""
    if isinstance(opened, dict):
        return not all(isinstance(c, jax.Array) or _is_computed(c) for c in opened.values())
    return isinstance(opened, nw.DataFrame | nw.Series)


def _is_computed(column: Any) -> bool:
    return isinstance(column, dict) and not _may_have_gaps(column)
