"""Read whole tables, and encode their categories and gaps as numbers.

The encoding depends on the pooled rows, but not on their order or their samples. So it is the
same for every split, and a permutation test of the encoded rows is exact.
"""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import jax
import narwhals.stable.v2 as nw
import numpy as np

from swjax.inputs.arrays import require_size
from swjax.inputs.categories import encode_category
from swjax.inputs.containers import Data, collect, leaves, measure, open_container
from swjax.inputs.features import Features
from swjax.inputs.frames import has_one_float_type
from swjax.inputs.kinds import Column, of_one_kind, read_any
from swjax.inputs.pair import Pair, pair_samples
from swjax.inputs.samples import (
    MAX_ROWS,
    Sample,
    read_samples,
    require_finite,
    require_within_limits,
)
from swjax.inputs.tables import canonical, require_distinct
from swjax.numerics import is_traced

_SPARE_COLUMNS = 8  # so many features can gain gaps before the width changes


class _Piece(NamedTuple):
    """An encoded column, and the column of the samples that it keeps, if any."""

    owner: int
    label: Hashable
    values: np.ndarray
    source: int | None = None


class Tables(NamedTuple):
    """Samples that are read and aligned, but not yet encoded.

    Attributes:
        samples: By name, with categories as codes and NaN for gaps.
        features: What their columns stand for.
        strict: The samples that are plain arrays, in which NaN is an error.
    """

    samples: dict[str, Sample]
    features: Features
    strict: frozenset[str]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(sample.high) for sample in self.samples.values())

    def encode(self, marked: Any = None) -> tuple[Pair, Features]:
        """The pooled rows as finite numbers. Complete numeric samples stay as they are.

        Args:
            marked: (N,) which rows take part; the others may hold anything.
        """
        samples, features = list(self.samples.values()), self.features
        if is_traced([sample.high for sample in samples]):
            if features.levels:
                raise ValueError("A table with categories cannot be tested beside traced data.")
        elif features.levels or any(
            np.isnan(sample.high).any()
            for name, sample in self.samples.items()
            if name not in self.strict
        ):
            unknown = marked is None or is_traced(marked)
            taking_part = np.ones(sum(self.sizes), bool) if unknown else np.asarray(marked)
            samples, features = self._encode(taking_part)
        pair = pair_samples(samples, list(self.samples), marked=marked, settle_rounding=True)
        return pair, features

    def _encode(self, marked: np.ndarray) -> tuple[list[Sample], Features]:
        samples, ends = list(self.samples.values()), np.cumsum(self.sizes)[:-1]
        for (name, sample), own in zip(self.samples.items(), np.split(marked, ends), strict=True):
            if name in self.strict:
                require_finite(name, sample, own)
        pooled = np.concatenate([sample.high for sample in samples], dtype=np.float64)
        labels = samples[0].names or samples[-1].names or range(pooled.shape[1])
        pieces, features = _encode_columns(pooled, labels, self.features, marked)

        width = len(pieces)
        if features.gaps or features.levels:  # columns of zeros, so that similar tables share code
            width = _width_class(max(width, width - len(features.gaps) + _SPARE_COLUMNS))
        pieces += [_Piece(-1, "padding", np.zeros(1))] * (width - len(pieces))
        owners, labels, columns, sources = zip(*pieces, strict=True)
        is_value = np.array([source is not None for source in sources])
        kept = [source for source in sources if source is not None]
        encoded = np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.float64)

        def spread_out(by_column: np.ndarray) -> np.ndarray:
            wide = np.zeros((*by_column.shape[:-1], width))
            wide[..., is_value] = by_column[..., kept]
            return wide

        return [
            Sample(high, spread_out(s.low) if np.ndim(s.low) else 0.0, spread_out(s.eps), labels)
            for s, high in zip(samples, np.split(encoded, ends), strict=True)
        ], features._replace(owners=np.array(owners), is_value=is_value)


def read_tables(
    named: Mapping[str, Data],
    *,
    drop: Collection[Hashable] = (),
    max_rows: int = MAX_ROWS,
    advice: str = "",
) -> Tables:
    """As ``read_samples``, but tables may hold categories, times and missing values."""
    drop = set(map(canonical, drop))
    opened = {name: open_container(name, collect(name, data)) for name, data in named.items()}
    require_within_limits(
        {n: measure(n, data, drop) for n, data in opened.items()}, max_rows, advice
    )
    strict = frozenset(name for name, data in opened.items() if not _may_have_gaps(data))
    if all(isinstance(data, nw.Series) for data in opened.values()):
        name = next(iter(opened.values())).name
        opened = {sample: {name or "values": series} for sample, series in opened.items()}
    tables = {name: data for name, data in opened.items() if isinstance(data, nw.DataFrame | dict)}
    if all(isinstance(t, nw.DataFrame) and has_one_float_type(t) for t in tables.values()):
        tables = {}  # far quicker to read in one piece

    columns = _read_columns(tables, drop)
    first = next(iter(columns.values()), {})
    if len(tables) < len(opened):
        for name, column in first.items():
            if column.levels or column.kind == "date":
                raise ValueError(f"Column {name!r} is not numeric, so both samples must be tables.")
    opened |= {name: {c: column.values for c, column in t.items()} for name, t in columns.items()}
    read = read_numbers(opened, drop=drop, max_rows=max_rows, advice=advice)._replace(strict=strict)
    if not first:
        return read
    widths = [math.prod(column.values.shape[1:]) for column in first.values()]
    features = read.features._replace(
        names=tuple(first),
        kinds=tuple(column.kind for column in first.values()),
        owners=np.repeat(np.arange(len(first)), widths),
        levels={j: c.levels for j, c in enumerate(first.values()) if c.kind == "category"},
    )
    return read._replace(features=features)


def read_numbers(named: Mapping[str, Data], **options: Any) -> Tables:
    """``read_samples`` in the same form. Every column is a feature, and none may have gaps."""
    samples = read_samples(named, **options)
    names, dim = samples[0].names or samples[-1].names, samples[0].high.shape[1]
    features = Features(names, ("number",) * dim, np.arange(dim), np.ones(dim, bool), {}, {}, {})
    return Tables(dict(zip(named, samples, strict=True)), features, frozenset(named))


def _may_have_gaps(opened: Any) -> bool:
    """A dict of JAX arrays comes from a computation, where NaN means a bug."""
    if isinstance(opened, dict):
        return not all(isinstance(c, jax.Array) or _is_computed(c) for c in opened.values())
    return isinstance(opened, nw.DataFrame | nw.Series)


def _is_computed(column: Any) -> bool:
    return isinstance(column, dict) and not _may_have_gaps(column)


def _read_columns(
    tables: Mapping[str, Any], drop: Collection[Hashable]
) -> dict[str, dict[Hashable, Column]]:
    """Each table's columns. Those that all the tables have are brought to one kind."""
    read = {}
    for name, table in tables.items():
        parts = list(leaves(name, table, drop))
        require_distinct(name, [column for column, _ in parts])
        read[name] = {c: read_any(f"Column {c!r} of {name}", part) for c, part in parts}
    for column in next(iter(read.values()), ()):
        if all(column in table for table in read.values()):
            agreed = of_one_kind(column, {name: table[column] for name, table in read.items()})
            for table, one in zip(read.values(), agreed, strict=True):
                table[column] = one
    return read


def _encode_columns(
    pooled: np.ndarray, labels: Any, features: Features, marked: np.ndarray
) -> tuple[list[_Piece], Features]:
    """The encoded columns, and the features with their gaps and codes. This fills ``pooled``."""
    pieces, gaps, codes = [], {}, {}
    edges = np.searchsorted(features.owners, range(len(features.kinds) + 1))
    missing = np.isnan(pooled) & marked[:, None]
    for feature, name in enumerate(features.names or labels):
        own = range(edges[feature], edges[feature + 1])
        absent = missing[:, own.start : own.stop].any(axis=1)
        if absent.any():
            gaps[feature] = absent
        if feature in features.levels:
            codes[feature] = np.nan_to_num(pooled[:, own.start], nan=-1).astype(np.int32)
            columns = encode_category(name, codes[feature], features.levels[feature], marked)
            pieces += [_Piece(feature, *column) for column in columns]
        else:
            pieces += [_Piece(feature, labels[j], pooled[:, j], j) for j in own]
            if feature in gaps:
                for j in own:
                    pooled[missing[:, j], j] = _middle_value(pooled[marked, j])
                pieces.append(_Piece(feature, f"{name} is missing", absent))
        require_size("The encoded table", (len(pooled), len(pieces)))
    return pieces, features._replace(gaps=gaps, codes=codes)


def _middle_value(values: np.ndarray) -> float:
    """A median that is one of the values, so it adds no new one and is rounded as they are."""
    known = values[np.isfinite(values)]
    return np.quantile(known, 0.5, method="lower") if len(known) else 0.0


def _width_class(width: int) -> int:
    """16, 24, 32, 48, 64, 96 and so on."""
    power = 2 ** max(4, (width - 1).bit_length())
    return power * 3 // 4 if 16 < width <= power * 3 // 4 else power
