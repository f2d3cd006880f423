"""Settle what a column holds, and bring every way of storing it to one form.

A declared type is believed, and text is what most of its values spell. Where the samples store a
column differently, both are compared at the coarser of the two, so storage is no difference.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast, get_args

import numpy as np

from swjax.inputs.encoding.categories import MOST_LEVELS, count_levels
from swjax.inputs.encoding.columns import BLANKS, Column, Kind, Numbers, Text, Times
from swjax.inputs.encoding.spelling import (
    NUMBER_STYLES,
    as_column,
    as_printed,
    is_printed_array,
    other_styles,
    parse_each,
    spelled_kind,
)
from swjax.inputs.encoding.times import DATE_ORDERS
from swjax.inputs.encoding.units import UNITS, coarsest, rounded_down, unit_of
from swjax.inputs.rounding import at_precision
from swjax.inputs.samples import Sample
from swjax.inputs.tables import canonical
from swjax.numerics import is_traced

Kinds: TypeAlias = Mapping[Hashable, str]
"""What the user says that some columns hold, as in ``{"zip": "category", "day": "%d/%m/%Y"}``."""

DROP = "drop"

_EPS32, _EPS64 = (float(np.finfo(dtype).eps) for dtype in (np.float32, np.float64))
_MOST_PLACEHOLDERS = 10
# Among numbers or dates these signs can only mean that there is none, as "." does in SAS.
_NO_VALUE = BLANKS | {".", "?", "-", "--", "—"}
_CALLED = {"boolean": "booleans", "category": "text"}


class Request(NamedTuple):
    """What the user says that a column holds, and in which style its text is."""

    kind: Kind
    style: str = ""


class Form(NamedTuple):
    """The one form of a column, which was fitted to all its samples.

    Attributes:
        kind: What its values are. It is "category" for text that spells nothing else.
        categorical: Whether they count as categories, whatever they are.
        style: The style in which text spells them.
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
        return sample._replace(high=as_printed(sample.high)) if self.printed else sample

    def as_levels(self, column: Column) -> Text:
        """The column as text, in which one value has one spelling however it was stored."""
        if not isinstance(column, Text):
            return self._named(column)
        names = [re.sub(r"^(-?\d+)\.0+$", r"\1", text) for text in column.spellings]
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
        values = parse_each(self.kind, self.style, column.spellings)
        if not self.lenient and (unread := _unread(column.spellings, values)):
            raise _unreadable(self, unread)
        if all(value is None for value in values):
            return None
        return cast(Numbers | Times, as_column(self.kind, column, values))

    def as_read(self, column: Column) -> Column:
        """The column as text if it is stored as another kind, as the date 20210305 may be."""
        if isinstance(column, Text) or _joint_kind([column.kind, self.kind]):
            return column
        return self._named(column)

    def _named(self, column: Numbers | Times) -> Text:
        if isinstance(column, Times):
            times, codes = np.unique(rounded_down(column.values, self.unit), return_inverse=True)
            return Text(codes, ()).respelled([_name_time(time) for time in times])
        high, low = column.sample.high, column.sample.low
        if is_traced(high) or column.shape:
            raise ValueError(f"Column {self.name!r} is traced or holds vectors, so is no category.")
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


def check_kinds(kinds: Any) -> dict[Hashable, Request | None]:
    """The user's ``kinds`` by column, with None for a column to drop."""
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise ValueError('kinds must map columns to kinds, as in {"zip": "category"}.')
    return {canonical(name): _request(name, kind) for name, kind in kinds.items()}


def fit_form(name: Hashable, columns: Mapping[str, Column], request: Request | None) -> Form:
    """The form for the column of this name in each sample, or an error if they share none."""
    # A column with nothing in it has whatever type its reader guessed.
    filled = {sample: column for sample, column in columns.items() if not column.is_blank()}
    if request is None or request.kind == "category":
        form = _infer_form(name, filled, insists=request is not None)
    else:
        form = Form(name, request.kind, style=request.style, lenient=True)
        spellings = _spellings(map(form.as_read, filled.values()))
        form, unread = _with_style(form, spellings, beside_numbers=False)
        if len(unread) > _MOST_PLACEHOLDERS or _reads_none(spellings, unread):
            raise _unreadable(form, unread)
    return form if form.kind == "category" else _with_coarsest_storage(form, filled)


def _infer_form(name: Hashable, columns: Mapping[str, Column], insists: bool) -> Form:
    """The form that the stored types declare, or else the one that the text spells.

    Args:
        insists: Whether the user asked for categories, even where the samples share no level.
    """
    categorical = insists or any(column.categorical for column in columns.values())
    stored = {s: column.kind for s, column in columns.items() if not isinstance(column, Text)}
    spellings, kind = _spellings(columns.values()), _joint_kind(list(stored.values()))
    if not stored and not categorical:
        kind = spelled_kind(spellings) if spellings else "number"
    if kind is None:
        if stored:
            raise _mismatch(name, stored)
        return Form(name, "category", categorical=True)

    form, unread = _with_style(Form(name, kind, categorical), spellings, bool(stored))
    if stored and _reads_none(spellings, unread) and not insists:
        spelled = spelled_kind(spellings) or "category"
        raise _mismatch(name, {sample: stored.get(sample, spelled) for sample in columns})
    return _as_codes(form, columns, unread) if unread and not categorical else form


def _spellings(columns: Iterable[Column]) -> list[str]:
    texts = (column.spellings for column in columns if isinstance(column, Text))
    return sorted(set().union(*texts) - BLANKS)


def _request(name: Hashable, kind: Any) -> Request | None:
    if isinstance(kind, str):
        if kind == DROP:
            return None
        if kind in get_args(Kind):
            return Request(cast(Kind, kind))
        if re.sub(r"[^\d.,]", "", kind) in NUMBER_STYLES:
            return Request("number", kind)
        if kind in DATE_ORDERS or re.search("%[a-zA-Z]", kind):
            return Request("date", kind)
    choices = ", ".join(map(repr, (*get_args(Kind), DROP, *DATE_ORDERS, *NUMBER_STYLES)))
    raise ValueError(
        f"kinds gives {kind!r} for column {name!r}. Use one of {choices}, or a date's format such "
        "as '%d/%m/%Y'."
    )


def _joint_kind(kinds: Sequence[Kind | None]) -> Kind | None:
    """The kind that holds all of these, if there is one. Booleans beside numbers are numbers."""
    if set(kinds) == {"boolean", "number"}:
        return "number"
    return kinds[0] if len(set(kinds)) == 1 else None


def _with_style(form: Form, spellings: list[str], beside_numbers: bool) -> tuple[Form, list[str]]:
    """The form with the style that reads most of the text, and the spellings that it leaves."""
    readings = {form.style: parse_each(form.kind, form.style, spellings)}
    if not form.style and None in readings[""]:
        for style in other_styles(form.kind, spellings, beside_numbers):
            readings[style] = parse_each(form.kind, style, spellings)
    left = {style: values.count(None) for style, values in readings.items()}
    best, *rivals = (style for style in readings if left[style] == min(left.values()))
    # Text that needs no style reads one way, though another style might give it a second.
    for rival in rivals if best else ():
        for text, one, other in zip(spellings, readings[best], readings[rival], strict=True):
            if one != other:
                raise ValueError(
                    f"Column {form.name!r} holds {text!r}, which reads two ways, and no other "
                    f"value settles which. Say so with kinds={{{form.name!r}: {best!r}}} or "
                    f"{{{form.name!r}: {rival!r}}}."
                )
    if form.kind == "date":
        _require_one_clock(form.name, spellings, readings[best])
    return form._replace(style=best), _unread(spellings, readings[best])


def _as_codes(form: Form, columns: Mapping[str, Column], unread: list[str]) -> Form:
    """A few repeated values such as 0, 1, 2 and 3+ are categories. Among many, one is a fault."""
    coded = form._replace(categorical=True)
    if all(isinstance(column, Text) for column in columns.values()):
        coded = coded._replace(kind="category")
    elif form.kind == "vector":
        raise _unreadable(form, unread)
    counts = count_levels(map(coded.as_levels, columns.values()))
    few = len(counts) <= np.clip(counts.total() // 4, _MOST_PLACEHOLDERS, MOST_LEVELS)
    # Nothing but a date has a year, a month and a day, while 2011-12 may be a season.
    if not few or (form.kind == "date" and _with_coarsest_storage(form, columns).unit != "M"):
        raise _unreadable(form, unread)
    return coded


def _with_coarsest_storage(form: Form, columns: Mapping[str, Column]) -> Form:
    reader = form._replace(lenient=True)
    typed = {s: found for s, column in columns.items() if (found := reader.typed(column))}
    times = {sample: column for sample, column in typed.items() if isinstance(column, Times)}
    if len({column.zoned for column in times.values()}) > 1:
        zoned, naive = (next(s for s in times if times[s].zoned == has) for has in (True, False))
        raise ValueError(
            f"Column {form.name!r} has a time zone in {zoned} but none in {naive}, so its times "
            "could be hours apart. Give both a time zone, or neither."
        )
    numbers = {sample: column for sample, column in typed.items() if isinstance(column, Numbers)}
    printed = [
        isinstance(column, Text) and any(map(is_printed_array, column.spellings))
        for column in columns.values()
    ]
    return form._replace(
        shape=_joint_shape(form.name, {s: column.shape for s, column in numbers.items()}),
        unit=coarsest(unit_of(column.values) for column in times.values()),
        eps=max((column.sample.eps.max() for column in numbers.values()), default=0.0),
        printed=form.kind == "vector" and any(printed) and not all(printed),
    )


def _joint_shape(name: Hashable, shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    """Flat vectors go with any shape of their size, but images must agree in their axes."""
    images = {tuple(n for n in shape if n > 1) for shape in shapes.values() if len(shape) > 1}
    if len({np.prod(shape) for shape in shapes.values()}) > 1 or len(images) > 1:
        held = " but ".join(f"{shape} in {sample}" for sample, shape in shapes.items())
        raise ValueError(f"The rows of column {name!r} have shape {held}.")
    return next(iter(shapes.values()), ())


def _name_time(time: np.datetime64 | np.timedelta64) -> str:
    if np.isnat(time):
        return ""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto"))
    return f"{time / np.timedelta64(1, 's'):.15g} s"


def _unread(spellings: Sequence[str], values: Sequence[Any]) -> list[str]:
    pairs = zip(spellings, values, strict=True)
    return [text for text, value in pairs if value is None and text not in _NO_VALUE]


def _reads_none(spellings: Sequence[str], unread: Sequence[str]) -> bool:
    return bool(unread) and set(unread) == set(spellings) - _NO_VALUE


def _require_one_clock(name: Hashable, spellings: Sequence[str], times: Sequence[Any]) -> None:
    examples = {time.zoned: text for text, time in zip(spellings, times, strict=True) if time}
    if len(examples) > 1:
        raise ValueError(
            f"Column {name!r} holds {examples[True]!r} with a time zone but {examples[False]!r} "
            "with none, so its times could be hours apart. Give all a time zone, or none."
        )


def _unreadable(form: Form, unread: Sequence[str]) -> ValueError:
    more = f" and {len(unread) - 1:,} more values" * (len(unread) > 1)
    found = f"{unread[0][:80]!r}{more} cannot be read as a {form.kind}"
    if form.lenient:
        return ValueError(f"In column {form.name!r}, {found}. Check its entry in kinds.")
    return ValueError(
        f"Column {form.name!r} mostly spells {form.kind}s, but {found}. Mend it, or pass "
        f"kinds={{{form.name!r}: {form.kind!r}}} to take it as missing. kinds also takes "
        f"'category', {DROP!r} or a format."
    )


def _mismatch(name: Hashable, kinds: Mapping[str, Kind]) -> ValueError:
    held = (f"{_CALLED.get(kind, kind + 's')} in {sample}" for sample, kind in kinds.items())
    return ValueError(f"Column {name!r} holds {' but '.join(held)}. Give it one type in both.")
