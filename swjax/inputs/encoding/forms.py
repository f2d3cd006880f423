"""The one form to which a column is brought, however each sample stores it."""

import re
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np

from swjax.core.edge import require, require_static
from swjax.inputs.encoding.columns import BLANKS, Column, Kind, Numbers, Text, Times
from swjax.inputs.encoding.spelling import as_column, as_printed, parse_each
from swjax.inputs.encoding.units import UNITS, rounded_down
from swjax.inputs.rounding import at_precision
from swjax.inputs.samples import Sample

NO_VALUE = BLANKS | {".", "?", "-", "--", "—"}
"""Among numbers or dates these can only mean that there is none, as "." does in SAS."""

_EPS32, _EPS64 = (float(np.finfo(dtype).eps) for dtype in (np.float32, np.float64))


class Form(NamedTuple):
    """The one form of a column, which was fitted to all its samples.

    Attributes:
        kind: What its values are. It is "category" for text that spells nothing else.
        categorical: Whether they count as categories, whatever they are.
        style: The style in which text spells them.
        meanings: The value of each text that was met in fitting, which saves reading it again.
        lenient: Whether text that cannot be read is a gap, as it is if the user named the kind.
        shape: That of one row.
        unit: The coarsest unit in which times were stored.
        eps: The machine epsilon of the coarsest type in which numbers were stored.
        printed: Whether some sample's vectors were rounded by NumPy's printing.
    """

    name: Hashable
    kind: Kind
    categorical: bool = False
    style: str = ""
    meanings: Mapping[str, Any] = MappingProxyType({})
    lenient: bool = False
    shape: tuple[int, ...] = ()
    unit: str = UNITS[-1]
    eps: float = 0.0
    printed: bool = False

    def as_numbers(self, column: Column) -> Sample:
        """The (n, k) values, with NaN for gaps. Dates count days, and durations seconds."""
        typed = self.typed(column)
        if typed is None:
            width = int(np.prod(self.shape))
            return Sample(np.full((column.size, width), np.nan), 0.0, np.zeros(width), None)
        if isinstance(typed, Times):
            ticks = rounded_down(typed.values, self.unit)
            if self.kind == "date":
                values = (ticks.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
            else:
                values = ticks / np.timedelta64(1, "s")
            return Sample(values[:, None], 0.0, np.array([_EPS64]), None)
        sample = typed.sample
        return sample._replace(high=as_printed(np.asarray(sample.high))) if self.printed else sample

    def as_levels(self, column: Column) -> Text:
        """The column as text, in which one value has one spelling however it was stored."""
        if not isinstance(column, Text):
            return self._named(column)
        names = list(map(_name_text, column.spellings))
        if self.kind != "category":
            each = column._replace(codes=np.arange(len(names)))
            if (typed := self._replace(lenient=True).typed(each)) is not None:
                named = self._named(typed)
                for place in np.flatnonzero(named.codes >= 0):
                    names[place] = named.spellings[named.codes[place]]
        return column.respelled(names)

    def typed(self, column: Column) -> Numbers | Times | None:
        """The column in this kind, or None if it holds no value at all."""
        if column.is_blank():
            return None
        column = self.as_read(column)
        if not isinstance(column, Text):
            return column
        new = [text for text in column.spellings if text not in self.meanings]
        read = dict(zip(new, parse_each(self.kind, self.style, new), strict=True))
        values = [self.meanings.get(text, read.get(text)) for text in column.spellings]
        if not self.lenient and (unread := unread_among(column.spellings, values)):
            raise unreadable(self, unread)
        if all(value is None for value in values):
            return None
        return cast(Numbers | Times, as_column(self.kind, column, values))

    def as_read(self, column: Column) -> Column:
        """The column as text if it is stored as another kind, as the date 20210305 may be."""
        if isinstance(column, Text) or joint_kind([column.kind, self.kind]):
            return column
        return self._named(column)

    def _named(self, column: Numbers | Times) -> Text:
        if isinstance(column, Times):
            times, codes = np.unique(rounded_down(column.values, self.unit), return_inverse=True)
            return Text(codes, ()).respelled([_name_time(time) for time in times])
        high, low = column.sample.high, column.sample.low
        require_static(f"As a category, column {self.name!r}", high)
        require(not column.shape, f"Column {self.name!r} holds vectors, so is no category.")
        values = high[:, 0].astype(np.float64)
        if self.eps > _EPS64:
            values = at_precision(values[:, None], np.array([self.eps]))[:, 0]
        # One complex number holds both parts of a wide integer.
        both = np.where(np.isnan(values), np.nan, values + 1j * np.ravel(low))
        distinct, codes = np.unique(both, return_inverse=True)
        return Text(codes, ()).respelled([self._name_number(value) for value in distinct.tolist()])

    def _name_number(self, parts: complex) -> str:
        value = parts.real
        if value != value:
            return ""
        if self.kind == "boolean":
            return str(bool(value))
        if value.is_integer():
            return str(int(value) + int(parts.imag))
        return str(np.float32(value)) if self.eps >= _EPS32 else f"{value:.15g}"


def joint_kind(kinds: Sequence[Kind | None]) -> Kind | None:
    """The kind that holds all of these, if there is one. Booleans beside numbers are numbers."""
    if set(kinds) == {"boolean", "number"}:
        return "number"
    return kinds[0] if len(set(kinds)) == 1 else None


def unread_among(spellings: Sequence[str], values: Sequence[Any]) -> list[str]:
    pairs = zip(spellings, values, strict=True)
    return [text for text, value in pairs if value is None and text not in NO_VALUE]


def unreadable(form: Form, unread: Sequence[str]) -> ValueError:
    more = f" and {len(unread) - 1:,} more values" * (len(unread) > 1)
    found = f"{unread[0][:80]!r}{more} cannot be read as a {form.kind}"
    if form.lenient:
        return ValueError(f"In column {form.name!r}, {found}. Check its entry in kinds.")
    return ValueError(
        f"Column {form.name!r} mostly spells {form.kind}s, but {found}. Mend it, or pass "
        f"kinds={{{form.name!r}: {form.kind!r}}} to take it as missing. kinds also takes "
        f"'category', 'drop' or a format."
    )


def _name_text(text: str) -> str:
    """Writers of CSV differ in how they spell whole numbers and booleans."""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _name_time(time: np.datetime64 | np.timedelta64) -> str:
    if np.isnat(time):
        return ""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto"))
    return f"{time / np.timedelta64(1, 's'):.15g} s"
