"""What text spells, and in which style.

A style is one way to read a kind, such as day first or with a decimal comma. The empty style reads
only text that can mean one thing.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from swjax.inputs.encoding.columns import (
    BLANKS,
    Column,
    Kind,
    StoredNumber,
    Text,
    Times,
    as_numbers,
)
from swjax.inputs.encoding.times import (
    DATE_ORDERS,
    DURATION_STYLES,
    Time,
    parse_date,
    parse_duration,
    resembles_date,
)
from swjax.inputs.encoding.units import UNITS, rounded_down

NUMBER_STYLES = "1,234.5", "1.234,5"

_SYMBOLS = "[$€£¥₹%]"
_DIGITS = r"(\d+|\d\d?\d?([\s.,'’]\d\d\d?)*[\s.,'’]\d\d\d)([.,]\d+)?"
_NUMBER_LIKE = re.compile(rf"[-+−(]?{_SYMBOLS}? ?[-+−]?{_DIGITS} ?{_SYMBOLS}?\)?")
_TRUTHS = {"false": 0, "true": 1}
_JUDGED = 500  # So many of a column's spellings decide what it spells.


def spelled_kind(spellings: Sequence[str]) -> Kind | None:
    """The kind that most of these sorted, distinct texts look like, readable or not."""
    judged = spellings[:: 1 + len(spellings) // _JUDGED]
    resemblances: dict[Kind, Callable[[str], Any]] = {
        "boolean": lambda text: text.lower() in _TRUTHS,
        "duration": lambda text: _reads("duration", text) or _reads("duration", text, "m:ss"),
        "vector": lambda text: _reads("vector", text.replace("...", "")),
        "date": lambda text: not _reads("number", text) and resembles_date(text),
        "number": lambda text: _reads("number", text) or _NUMBER_LIKE.fullmatch(text),
    }
    for kind, resembles in resemblances.items():
        if 2 * sum(bool(resembles(text)) for text in judged) > len(judged):
            return kind
    return None


def other_styles(kind: Kind, spellings: Sequence[str], beside_stored: bool) -> Sequence[str]:
    """The styles to try on text that the empty style cannot read.

    Args:
        beside_stored: Whether another sample holds the values themselves, so that units matter.
    """
    if kind == "duration":
        return DURATION_STYLES if beside_stored else DURATION_STYLES[:1]
    if kind != "number":
        return DATE_ORDERS if kind == "date" else ()
    styles = [with_symbol(style, spellings) for style in NUMBER_STYLES]
    # Stored numbers could hold 45% as 45 or as 0.45.
    return NUMBER_STYLES if beside_stored and "%" in styles[0] else styles


def with_symbol(style: str, spellings: Sequence[str]) -> str:
    """A style of numbers with the text's first currency or percent sign, unless it has its own."""
    symbols = (found[0] for text in [style, *spellings] if (found := re.search(_SYMBOLS, text)))
    symbol, bare = next(symbols, ""), re.sub(_SYMBOLS, "", style)
    return bare + symbol if symbol == "%" else symbol + bare


def parse_each(kind: Kind, style: str, spellings: Sequence[str]) -> list[Any]:
    """Each text's value, or None if it is blank or cannot be read."""
    values = [None if text in BLANKS else _parse(kind, text, style) for text in spellings]
    if kind != "vector":
        return values
    usual = np.bincount([len(value) for value in values if value] or [0]).argmax()
    return [value if value and len(value) == usual else None for value in values]


def as_column(kind: Kind, text: Text, values: list[Any]) -> Column:
    """The typed column in which each spelling has its value from ``parse_each``."""
    known = [value for value in values if value is not None]
    places = np.cumsum([value is not None for value in values]) - 1
    rows = np.append(np.where([value is None for value in values], -1, places), -1)[text.codes]
    if kind in ("date", "duration"):
        return _as_times(kind, known).take(rows)
    # Python's own integers keep every digit, where one array type might not.
    wide = kind == "number" and any(abs(value) >= 2**53 for value in known)
    table = np.array(known, object if wide else None)[rows]
    gaps = np.broadcast_to(rows < 0, table.T.shape).T
    return as_numbers("The text", np.ma.masked_array(table, gaps))


def is_printed_array(text: str) -> bool:
    """Whether a vector is as NumPy prints one, which is with only eight decimals."""
    return text.startswith("[") and "," not in text


def as_printed(rows: np.ndarray) -> np.ndarray:
    """(n, k) rows with the digits that NumPy's printing keeps of each."""
    sizes = np.where(np.isfinite(rows) & (rows != 0), abs(rows), np.nan).astype(np.float64)
    least, most = (extreme.reduce(sizes, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    scientific = (most >= 1e8) | (least < 1e-4) | (most > 1e3 * least)
    units = np.where(scientific & (sizes > 0), 10 ** np.floor(np.log10(sizes)), 1)
    return np.round(rows / units, 8) * units


def _as_times(kind: Kind, times: list[Time]) -> Times:
    """These times and then a gap, in the finest unit that any of them shows."""
    code, stored = ("M", "us") if kind == "date" else ("m", "ns")
    unit = max((time.unit for time in times), key=UNITS.index)
    ticks = np.array([*(time.ticks for time in times), "NaT"], f"{code}8[{stored}]")
    return Times(rounded_down(ticks, unit), any(time.zoned for time in times))


def _parse_boolean(text: str, style: str) -> bool:
    return bool(("false", "true", "0", "1").index(text.lower()) % 2)


def _parse_number(text: str, style: str) -> float:
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    if style and not isinstance(text, StoredNumber):
        text = _in_plain_style(text, style)
    if "_" in text:  # Python would take the code 1_2 for twelve.
        raise ValueError(text)
    text = text.replace("−", "-")
    return int(text) if text.lstrip("+-").isdecimal() and len(text) < 300 else float(text)


def _in_plain_style(text: str, style: str) -> str:
    symbol, (group, point) = "".join(re.findall(_SYMBOLS, style)), re.findall("[.,]", style)
    bare = text.replace(symbol, "", 1).strip()
    bare = re.sub(r"^\((.*)\)$", r"-\1", bare)  # Accountants put losses in brackets.
    whole = rf"(\d*|[1-9]\d?\d?([{group}\s'’]\d\d\d)+)"
    if (symbol == "%" and symbol not in text) or not re.fullmatch(
        rf"[-+−]?{whole}([{point}]\d*)?([eE][-+]?\d+)?", bare
    ):
        raise ValueError(text)
    return re.sub(rf"[{group}\s'’]", "", bare).replace(point, ".")


def _parse_vector(text: str, style: str) -> list[float]:
    entries = re.sub(r"[][,]", " ", text).split()
    if text[:1] + text[-1:] != "[]" or len(entries) < 2:
        raise ValueError(text)
    return [np.nan if entry in BLANKS else float(entry) for entry in entries]


_PARSERS: dict[Kind, Callable[[str, str], Any]] = {
    "boolean": _parse_boolean,
    "number": _parse_number,
    "date": parse_date,
    "duration": parse_duration,
    "vector": _parse_vector,
}


def _parse(kind: Kind, text: str, style: str) -> Any:
    try:
        return _PARSERS[kind](text, style)
    except ValueError:
        return None


def _reads(kind: Kind, text: str, style: str = "") -> bool:
    return _parse(kind, text, style) is not None
