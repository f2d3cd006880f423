"""Find what a table's column holds. That follows from its values and not from how they are
stored, so dates that a CSV file turned into text are dates again."""

import datetime
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from swjax.inputs.arrays import NotNumericError, as_host_array, is_missing
from swjax.inputs.containers import read_part
from swjax.numerics import is_traced

Kind: TypeAlias = Literal["number", "boolean", "date", "duration", "category", "vector"]

# What CSV readers take for a missing value. Among other text it stays a category of its own.
BLANKS = frozenset(["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "#N/A"])

_MICROSECONDS = {"date": 86_400e6, "duration": 1e6}  # dates count days, and durations seconds
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DURATION = re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_CALLED = {"category": "text or categories", "date": "dates", "duration": "durations"}


class Column(NamedTuple):
    """One sample's column.

    Attributes:
        values: As ``read_stored`` gives them. For a category, positions in ``levels`` or NaN.
    """

    kind: Kind
    values: Any
    levels: tuple[str, ...] = ()

    def is_blank(self) -> bool:
        if self.kind == "category":
            return BLANKS.issuperset(self.levels)
        values = self.values
        return not is_traced(values) and bool(np.ma.filled(values != values, True).all())


def read_any(title: str, part: Any) -> Column:
    """A column of numbers, lists of numbers, times, or else text."""
    if (times := _read_times(part)) is not None:
        return times
    try:
        values = read_part(title, part)
    except NotNumericError:
        if is_traced(part):
            raise
        return _read_text(title, part)
    if values.size > len(values):
        return Column("vector", values)
    truths = values.dtype == bool or (values.dtype == object and bool in map(type, values.flat))
    return Column("boolean" if truths else "number", values.reshape(len(values)))


def of_one_kind(name: Any, columns: Mapping[str, Column]) -> list[Column]:
    """The samples' columns of this name in one kind, and with the same levels."""
    levels = tuple(sorted({level for column in columns.values() for level in column.levels}))
    spelled, meanings = _interpret(levels)
    found = [
        Column(spelled, _look_up(column, meanings)) if column.kind == "category" else column
        for column in columns.values()
    ]
    if len({column.kind for column in found}) > 1:
        # A column with nothing in it has whatever type its reader guessed.
        blank = [column.is_blank() for column in columns.values()]
        model = found[blank.index(False) if False in blank else 0]
        found = [
            Column(model.kind, np.full((len(column.values), *model.values.shape[1:]), np.nan))
            if is_blank
            else column
            for column, is_blank in zip(found, blank, strict=True)
        ]
    kinds = {column.kind for column in found}
    if len(kinds) > 1 and kinds & _CALLED.keys():
        called = (_CALLED.get(column.kind, "numbers") for column in found)
        held = map(" in ".join, zip(called, columns, strict=True))
        raise ValueError(f"Column {name!r} holds {' but '.join(held)}. Give it one type in both.")
    kind = max(kinds)  # booleans beside numbers are numbers
    return [Column(kind, column.values, levels if kind == "category" else ()) for column in found]


def _look_up(column: Column, meanings: Mapping[Any, Any]) -> np.ndarray:
    shape = np.shape(next(iter(meanings.values()), 0))
    gap = np.full(shape, np.nan)
    table = np.array([meanings.get(level, gap) for level in (*column.levels, None)], float)
    return table[np.nan_to_num(column.values, nan=-1).astype(int)]


def _read_times(part: Any) -> Column | None:
    """Times to the microsecond, which is what every container keeps."""
    if isinstance(part, nw.Series) and isinstance(part.dtype, nw.Datetime | nw.Date | nw.Duration):
        if isinstance(part.dtype, nw.Datetime) and part.dtype.time_zone:
            part = part.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        part = part.to_numpy()
    if not isinstance(part, np.ndarray) or part.dtype.kind not in "Mm" or part.ndim != 1:
        return None
    kind: Kind = "date" if part.dtype.kind == "M" else "duration"
    ticks = np.ma.getdata(part).astype(f"{part.dtype.kind}8[us]")
    absent = np.isnat(ticks) | np.ma.getmaskarray(part)
    return Column(kind, np.where(absent, np.nan, ticks.astype(np.int64) / _MICROSECONDS[kind]))


def _read_text(title: str, part: Any) -> Column:
    entries = part.to_list() if isinstance(part, nw.Series) else as_host_array(title, part).tolist()
    codes: dict[str, int] = {"": -1}
    texts = (entry if type(entry) is str else _as_text(title, entry) for entry in entries)
    values = np.array([codes.setdefault(text, len(codes) - 1) for text in texts], float)
    return Column("category", np.where(values < 0, np.nan, values), tuple(codes)[1:])


def _as_text(title: str, entry: Any) -> str:
    if isinstance(entry, list | tuple | set | dict | np.ndarray | complex):
        raise ValueError(
            f"{title} holds a {type(entry).__name__} that is not made of real numbers. "
            "A row may hold a number, a time, text, or a list of numbers."
        )
    if is_missing(entry) or entry != entry:
        return ""
    if isinstance(entry, numbers.Real) and not isinstance(entry, bool | np.timedelta64):
        return str(entry).removesuffix(".0")  # a gap turns integer codes into floats
    return entry.decode(errors="backslashreplace") if isinstance(entry, bytes) else str(entry)


def _interpret(levels: tuple[str, ...]) -> tuple[Kind, dict[str, Any]]:
    """The kind that all these texts spell, and the value of each."""
    spelled = [level for level in levels if level not in BLANKS]
    for kind, parse in _PARSERS.items() if spelled else ():
        try:
            meanings = {level: parse(level) for level in spelled}
        except ValueError:
            continue
        if kind != "vector" or len(set(map(len, meanings.values()))) == 1:
            return kind, meanings
    return "category", {level: code for code, level in enumerate(levels)}


def _parse_boolean(text: str) -> float:
    return float(("false", "true").index(text.lower()))


def _parse_date(text: str) -> float:
    if not _DATE.match(text):
        raise ValueError(text)
    moment = datetime.datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH
    return float(since // datetime.timedelta.resolution) / _MICROSECONDS["date"]


def _parse_duration(text: str) -> float:
    """A span as Python and pandas write it, or a time of day."""
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(text)
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1e6) / 1e6


def _parse_vector(text: str) -> np.ndarray:
    entries = text[1:-1].replace(",", " ").split()
    if text[0] + text[-1] != "[]" or len(entries) < 2:
        raise ValueError(text)
    return np.array(entries, float)


_PARSERS: dict[Kind, Callable[[str], Any]] = {
    "boolean": _parse_boolean,
    "date": _parse_date,
    "duration": _parse_duration,
    "vector": _parse_vector,
}
