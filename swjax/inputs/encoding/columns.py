"""One sample's column as it is stored: numbers, times or text. Nothing is interpreted here."""

import numbers
import unicodedata
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import get_pandas

from swjax.inputs.arrays import NotNumericError, as_host_array, is_missing
from swjax.inputs.containers import read_part
from swjax.inputs.encoding.units import unit_of
from swjax.inputs.frames import read_labels
from swjax.inputs.samples import Sample, as_sample

Kind: TypeAlias = Literal["number", "boolean", "date", "duration", "category", "vector"]

BLANKS = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None"}
)
"""The words that CSV readers take for a missing value."""


class StoredNumber(str):
    """The spelling of a number that stands among text. No style of that text applies to it."""


class Numbers(NamedTuple):
    """A column of numbers, booleans or vectors.

    Attributes:
        sample: Its (n, k) values, with NaN for gaps.
        shape: The shape of one row, which is () unless it is a vector.
        categorical: Whether its container declares the values to be categories.
    """

    kind: Kind
    sample: Sample
    shape: tuple[int, ...] = ()
    categorical: bool = False

    @property
    def size(self) -> int:
        return len(self.sample.high)

    def take(self, rows: np.ndarray) -> "Numbers":
        return self._replace(sample=self.sample.take(rows))

    def is_blank(self) -> bool:
        return bool(self.sample.gaps().all())


class Times(NamedTuple):
    """A column of dates or durations.

    Attributes:
        values: NumPy's times in the unit that they were stored in, with NaT for gaps.
        zoned: Whether the dates had a time zone. They are in UTC if so.
    """

    values: np.ndarray
    zoned: bool = False
    categorical: bool = False

    @property
    def kind(self) -> Kind:
        return "date" if self.values.dtype.kind == "M" else "duration"

    @property
    def size(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Times":
        return self._replace(values=self.values[rows])

    def is_blank(self) -> bool:
        return bool(np.isnat(self.values).all())


class Text(NamedTuple):
    """A column of text. ``codes`` are places among the distinct ``spellings``, or -1 for a gap."""

    codes: np.ndarray
    spellings: tuple[str, ...]
    categorical: bool = False

    @property
    def size(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> "Text":
        """These rows, without the spellings that only other rows have."""
        used, codes = np.unique(np.append(self.codes[rows], -1), return_inverse=True)
        spellings = tuple(self.spellings[code] for code in used[1:])
        return self._replace(codes=codes[:-1] - 1, spellings=spellings)

    def is_blank(self) -> bool:
        return BLANKS.issuperset(self.spellings)

    def respelled(self, spellings: list[str]) -> "Text":
        """The column under new spellings, of which equal ones merge and empty ones are gaps."""
        places = {"": -1}
        codes = [places.setdefault(spelling, len(places) - 1) for spelling in spellings]
        return self._replace(codes=np.array([*codes, -1])[self.codes], spellings=tuple(places)[1:])


Column: TypeAlias = Numbers | Times | Text


def read_stored_column(title: str, part: Any) -> Column:
    """Read a series, an array or a list in the type that it has."""
    if isinstance(part, nw.Series):
        part = _out_of_pandas(part)
        dtype = part.dtype
        if isinstance(dtype, nw.Categorical | nw.Enum):
            return _read_categorical(title, part)
        if isinstance(dtype, nw.Datetime | nw.Date | nw.Duration):
            return _read_times(part)
    elif isinstance(part, np.ndarray) and part.dtype.kind in "Mm" and part.ndim == 1:
        if part.dtype.kind == "m" and unit_of(part) in ("Y", "M"):
            part = part.astype("m8[s]")  # Months differ in length, and NumPy takes their mean.
        return Times(np.ma.filled(part, _no_time(part)))
    try:
        return as_numbers(title, read_part(title, part))
    except NotNumericError:
        if isinstance(part, jax.Array):
            raise
    entries = part.to_list() if isinstance(part, nw.Series) else as_host_array(title, part).tolist()
    return _read_text(title, entries)


def as_numbers(title: str, values: Any) -> Numbers:
    """The column that holds an array of real numbers."""
    sample = as_sample(title, values.reshape(len(values), -1))
    if sample.high.shape[1] > 1:
        return Numbers("vector", sample, values.shape[1:])
    truths = values.dtype == bool or (values.dtype == object and bool in map(type, values.flat))
    return Numbers("boolean" if truths else "number", sample)


def _out_of_pandas(series: nw.Series[Any]) -> nw.Series[Any]:
    """A column that pandas holds in Arrow's form as Arrow's own, since pandas lacks some types."""
    pandas, native = get_pandas(), series.to_native()
    if pandas and isinstance(getattr(native, "dtype", None), pandas.ArrowDtype):
        return nw.from_native(native.array.__arrow_array__(), series_only=True)
    return series


def _read_categorical(title: str, series: nw.Series[Any]) -> Column:
    if nw.dependencies.is_pandas_series(native := series.to_native()):
        # The categories keep their own type, such as float32 or a time zone, and the rows do not.
        categories = nw.from_native(native.cat.categories.to_series(), series_only=True)
        if len(categories) and not isinstance(categories.dtype, nw.Categorical):
            column = _with_gap(read_stored_column(title, categories))
            return column.take(native.cat.codes.to_numpy())._replace(categorical=True)
    return read_stored_column(title, read_labels(series))._replace(categorical=True)


def _with_gap(column: Column) -> Column:
    """The column with one more row, which is missing, so that the code -1 finds it."""
    if isinstance(column, Text):
        return column._replace(codes=np.append(column.codes, -1))
    if isinstance(column, Times):
        return column._replace(values=np.append(column.values, _no_time(column.values)))
    longer = column.take(np.append(np.arange(column.size), 0))
    longer.sample.high[-1] = np.nan
    return longer


def _read_times(series: nw.Series[Any]) -> Times:
    dtype = series.dtype
    zoned = isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
    if zoned:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    kind = "m" if isinstance(dtype, nw.Duration) else "M"
    values = read_labels(series).astype(f"{kind}8[{getattr(dtype, 'time_unit', 'D')}]")
    return Times(np.ma.filled(values, _no_time(values)), zoned)


def _read_text(title: str, entries: list[Any]) -> Text:
    places: dict[str, int] = {}
    texts = (entry if type(entry) is str else _as_text(title, entry) for entry in entries)
    codes = np.array([places.setdefault(text, len(places)) for text in texts], int)
    return Text(codes, ()).respelled(list(map(_tidy, places)))


def _tidy(text: str) -> str:
    # Databases pad text, and systems differ in how they compose accents.
    return text if isinstance(text, StoredNumber) else unicodedata.normalize("NFC", text.strip())


def _as_text(title: str, entry: Any) -> str:
    if isinstance(entry, list | tuple | set | dict | np.ndarray | complex):
        raise ValueError(
            f"{title} holds a {type(entry).__name__} that is not made of real numbers. "
            "A row may hold a number, a time, text, or a list of numbers."
        )
    if is_missing(entry) or entry != entry:
        return ""
    if isinstance(entry, bytes):
        return entry.decode(errors="backslashreplace")
    if (pandas := get_pandas()) and isinstance(entry, pandas.Period):
        return _start_of(entry)
    if isinstance(entry, numbers.Real) and not isinstance(entry, bool | np.timedelta64):
        return StoredNumber(str(entry).removesuffix(".0"))  # A gap turns integer codes into floats.
    return str(entry)


def _start_of(period: Any) -> str:
    """A period's start, with no more detail than the period has."""
    days = (period.end_time - period.start_time).round("s").days
    return str(np.datetime64(period.start_time, "M" if days >= 28 else "D" if days else "s"))


def _no_time(like: np.ndarray) -> np.generic:
    return np.array(["NaT"], like.dtype)[0]
