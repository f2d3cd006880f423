"""Fit one encoding to several tables, and turn any table of their schema into numbers.

The encoding depends on the pooled rows, but not on their order or their samples. So it is the
same for every split, and a permutation test of the encoded rows is exact.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.inputs.arrays import require_size
from swjax.inputs.encoding.categories import Levels
from swjax.inputs.encoding.columns import Column, Kind
from swjax.inputs.encoding.forms import Form
from swjax.inputs.encoding.kinds import fit_form
from swjax.inputs.encoding.requests import Request
from swjax.inputs.pool import width_class
from swjax.inputs.samples import Sample, join_samples
from swjax.inputs.tables import entry_names

Table: TypeAlias = Mapping[Hashable, Column]

_SPARE_COLUMNS = 8  # So many features can gain gaps before the width changes.


class Encoded(NamedTuple):
    """One table's rows as D columns of numbers. The next four fields are as in ``Features``.

    Attributes:
        levels: For each category, those that its codes count: the fitted ones, and any new ones.
    """

    sample: Sample
    owners: np.ndarray
    is_value: np.ndarray
    gaps: dict[int, Array]
    codes: dict[int, np.ndarray]
    levels: dict[int, Levels]


class Field(NamedTuple):
    """A fitted column.

    Attributes:
        levels: Its levels, if it is a category.
        fill: The numbers that stand in for gaps, if it is no category and has any.
    """

    form: Form
    levels: Levels | None = None
    fill: Array | None = None

    @property
    def kind(self) -> Kind:
        return "category" if self.levels else self.form.kind

    @property
    def has_gaps(self) -> bool:
        return bool(self.levels.counts[-1]) if self.levels else self.fill is not None


class Encoder(NamedTuple):
    """The fitted columns by name, and the names of those that hold ids or free text."""

    fields: dict[Hashable, Field]
    identifiers: tuple[Hashable, ...]

    @classmethod
    def fit(cls, tables: Mapping[str, Table], requests: Mapping[Hashable, Request]) -> "Encoder":
        """Fit to tables with the same columns, which are given under the samples' names."""
        fields, identifiers = {}, []
        for name in next(iter(tables.values())):
            columns = {sample: table[name] for sample, table in tables.items()}
            field = _fit_field(fit_form(name, columns, requests.get(name)), list(columns.values()))
            if field.levels and field.levels.are_identifiers(len(tables)) and name not in requests:
                identifiers.append(name)
            else:
                fields[name] = field
        return cls(fields, tuple(identifiers))

    def transform(self, table: Table) -> Encoded:
        """The table's rows, in which gaps are filled and marked and categories are indicators.

        A level that was not met in fitting has no indicator, and a code past those of the others.
        """
        parts: list[tuple[int, bool, Sample]] = []
        gaps, codes, met = {}, {}, {}
        absent: Array
        marks: Sequence[tuple[str, Array]]
        for feature, (name, field) in enumerate(self.fields.items()):
            if field.levels:
                column = field.form.as_levels(table[name])
                levels = field.levels.including([column])
                codes[feature] = levels.codes(column)
                absent, marks = codes[feature] < 0, levels.encode(name, codes[feature])
                met[feature] = levels
            else:
                values, absent = _filled(field.form.as_numbers(table[name]), field.fill)
                parts.append(
                    (feature, True, values._replace(names=entry_names(name, field.form.shape)))
                )
                marks = [(f"{name} is missing", absent)] * field.has_gaps
            if field.has_gaps:
                gaps[feature] = absent
            parts += [(feature, False, _exact(label, mark)) for label, mark in marks]

        size, width = len(absent), sum(part.high.shape[1] for *_, part in parts)
        if gaps or codes:  # Columns of zeros let similar tables share their compiled code.
            padding = width_class(max(width, width - len(gaps) + _SPARE_COLUMNS)) - width
            parts += [(-1, False, _exact("padding", np.zeros(size, bool)))] * padding
        owners, is_value, samples = zip(*parts, strict=True)
        widths = [sample.high.shape[1] for sample in samples]
        require_size("The encoded table", (size, sum(widths)))
        by_column = np.repeat(owners, widths), np.repeat(is_value, widths)
        return Encoded(join_samples(samples), *by_column, gaps, codes, met)


def _fit_field(form: Form, columns: list[Column]) -> Field:
    if form.categorical:
        return Field(form, levels=Levels.fit(map(form.as_levels, columns)))
    samples = [form.as_numbers(column) for column in columns]
    if not any(sample.gaps().any() for sample in samples):
        return Field(form)
    return Field(form, fill=_middle_values(xp.concatenate([sample.high for sample in samples])))


def _middle_values(values: Array) -> Array:
    """Medians that are among the values, so they add no new one and are rounded as those are."""
    known = xp.isfinite(values)
    ordered, count = xp.sort(xp.where(known, values, np.inf), axis=0), known.sum(axis=0)
    middle = xp.take_along_axis(ordered, (count[None] - 1).clip(0) // 2, axis=0)[0]
    return xp.where(count > 0, middle, 0).astype(xp.finest_float(values))


def _filled(values: Sample, fill: Array | None) -> tuple[Sample, Array]:
    """The values with their gaps filled, and which rows had one."""
    if fill is None:
        return values, np.zeros(len(values.high), bool)
    missing = values.gaps()
    return values._replace(high=xp.where(missing, fill, values.high)), missing.any(axis=1)


def _exact(label: str, values: Array) -> Sample:
    """A column that swjax made, which has none of the user's rounding."""
    dtype = np.float32 if values.dtype == bool else np.float64
    return Sample(values.astype(dtype)[:, None], 0.0, np.zeros(1), (label,))
