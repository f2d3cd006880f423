"""Read one date or duration from text. dateutil reads the calendar."""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

import dateutil.parser

DATE_ORDERS = "month first", "day first", "year first"
DURATION_STYLES = "m:ss", "h:mm"

_EPOCH = datetime.datetime(1970, 1, 1)
_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d\d?)(?=:\d\d| ?[AP]M\b)(?::(?P<minute>\d\d))?"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?: ?(?P<half>[AP]M)\b)?"
    r"(?: ?(?P<zone>[A-Z]{1,5})\b)?(?: ?(?P<offset>[+-]\d\d(?::?\d\d)?)(?: [A-Z]{3,5}\b)?)?",
    re.IGNORECASE,
)
_ISO_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d:?\d\d(?:[.,](\d+))?(?:Z|[+-][\d:]+)?")
_ISO_SPAN = re.compile(
    r"(-)?P(?=.*\d)(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d+))?S)?)?"
)
_SPAN = re.compile(
    r"(?:(?P<days>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<minus>-)?(?P<clock>\d+:[0-5]\d(?::[0-5]\d)?)(?:\.(?P<fraction>\d+))?)?"
)


class Time(NamedTuple):
    """A date in microseconds since 1970, or a duration in nanoseconds.

    Attributes:
        unit: The finest of NumPy's units that the text shows.
        zoned: Whether the text names a time zone. The ticks are in UTC if so.
    """

    ticks: int
    unit: str
    zoned: bool = False


def parse_date(text: str, style: str) -> Time:
    """Read a date, with or without a time of day.

    Args:
        style: A format for ``strptime``, one of ``DATE_ORDERS``, or empty. Dates that need no
            order, such as ISO 8601's, are read under every style.

    Raises:
        ValueError: If the text is no date in this style.
    """
    if "%" in style:
        try:
            return _in_format(text, style)
        except ValueError:
            style = ""
    if iso := _ISO_TIME.fullmatch(text):
        return _since_epoch(datetime.datetime.fromisoformat(text), _unit_of(iso[1]))
    calendar, clock = _split(text)
    day, unit = _parse_calendar(calendar, style)
    if clock is None:
        return _since_epoch(day, unit)
    unit = _unit_of(clock["fraction"]) if clock["second"] else "m" if clock["minute"] else "h"
    return _since_epoch(datetime.datetime.combine(day, _time_of_day(clock)), unit)


def resembles_date(text: str) -> bool:
    """Whether the text has a date in it under some order, even if its time cannot be read."""
    calendar = _split(text)[0]
    return bool(_ISO_TIME.fullmatch(text)) or any(
        _calendar_or_none(calendar, o) for o in DATE_ORDERS
    )


def parse_duration(text: str, style: str) -> Time:
    """Read a span as Python and pandas write it, or a time of day.

    Args:
        style: What two fields mean, as one of ``DURATION_STYLES``. If empty, a time of day.
    """
    if iso := _ISO_SPAN.fullmatch(text):
        parts = zip(iso.groups()[1:5], (86_400, 3600, 60, 1), strict=True)
        whole = sum(int(count or 0) * seconds for count, seconds in parts)
        return _span(-1 if iso[1] else 1, whole, iso[6])
    if (clock := _CLOCK.fullmatch(text)) and clock["half"]:
        text = _time_of_day(clock).isoformat()
    if not (span := _SPAN.fullmatch(text)):
        raise ValueError(text)
    fields = [int(field) for field in (span["clock"] or "0:00:00").split(":")]
    if len(fields) == 2 and style != "m:ss":
        if (fields[0] > 24 and not style) or span["fraction"]:
            raise ValueError(text)
        fields.append(0)
    seconds = sum(field * 60**place for place, field in enumerate(reversed(fields)))
    return _span(
        -1 if span["minus"] else 1, int(span["days"] or 0) * 86_400 + seconds, span["fraction"]
    )


def _span(sign: int, seconds: int, fraction: str | None) -> Time:
    ticks = sign * (seconds * 10**9 + _nanoseconds(fraction))
    if abs(ticks) >= 2**63:
        raise ValueError("The span is too long.")
    return Time(ticks, _unit_of(fraction))


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    """The calendar's part of a date, and the clock's. The first has few values, so it is cached."""
    text = re.sub(r"(?<=\d)T(?=\d\d:)|(?<=\d{4}):(?=\d\d:)", " ", text)
    clock = _CLOCK.search(text)
    calendar = f"{text[: clock.start()]} {text[clock.end() :]}" if clock else text
    return calendar.strip(" ,:[]").removesuffix(" at"), clock


def _parse_calendar(text: str, order: str) -> tuple[datetime.datetime, str]:
    if found := _calendar_or_none(text, order):
        return found
    raise ValueError(text)


@lru_cache(maxsize=2**16)
def _calendar_or_none(text: str, order: str) -> tuple[datetime.datetime, str] | None:
    if quarter := re.fullmatch(r"(\d{4})[ -]?Q([1-4])", text):
        text = f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"
    elif week := re.fullmatch(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d", text):
        text = week[1]
    if len(text) > 40 or not re.search(r"\d\d", text) or re.search(r"[-/]{2}", text):
        return None
    leading = re.match(r"(?:[A-Za-z]{3,9},? )??(\d\d?)[-/. ]+\d\d?[-/. ]+\d", text)
    options = {"dayfirst": order == "day first", "yearfirst": order == "year first"}
    try:
        # dateutil fills in what the text lacks, which two defaults bring to light.
        day, other = (
            dateutil.parser.parse(
                text, default=default, ignoretz=True, **options if leading else {}
            )
            for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3))
        )
    except (ValueError, OverflowError):
        return None
    has_day, has_century = day == other, f"{day.year:04}" in text
    if (day.year, day.month) != (other.year, other.month) or day.time() != datetime.time():
        return None
    # Without a century, "10-49" is more likely a range than a month, and "1.2.10" a version.
    if not has_century and (
        not has_day or text.isdecimal() or re.search(r"(?<!\d)\d\.|\.\d(?!\d)|\d,\d", text)
    ):
        return None
    # dateutil takes an order as a mere hint, and swaps the fields where it does not fit.
    first = {"month first": day.month, "day first": day.day, "year first": day.year % 100}
    if leading and (int(leading[1]) != first.get(order) or (order == "year first" and has_century)):
        return None
    if not has_century:  # dateutil's choice changes with the present year, and strptime's does not.
        day = day.replace(year=datetime.datetime.strptime(f"{day:%y}", "%y").year)
    return day, "D" if has_day else "M"


def _time_of_day(clock: re.Match[str]) -> datetime.time:
    hour, minute, second = (int(clock[field] or 0) for field in ("hour", "minute", "second"))
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM" or hour > 12)
    zone = (clock["zone"] or "").upper()
    # An abbreviation such as CST stands for several zones.
    if zone not in ("", "Z", "UTC", "GMT") and not clock["offset"]:
        raise ValueError(zone)
    offset = clock["offset"] or ("Z" if zone else "")
    microseconds = _nanoseconds(clock["fraction"]) // 1000
    return datetime.time.fromisoformat(
        f"{hour:02}:{minute:02}:{second:02}.{microseconds:06}{offset}"
    )


def _in_format(text: str, style: str) -> Time:
    directives = {"us": "f", "s": "STXc", "m": "M", "h": "HI", "D": "djxF", "M": "mbB"}
    shown = (u for u, letters in directives.items() if re.search(f"%[{letters}]", style))
    return _since_epoch(datetime.datetime.strptime(text, style), next(shown, "Y"))


def _since_epoch(moment: datetime.datetime, unit: str) -> Time:
    offset = moment.utcoffset()
    since = moment.replace(tzinfo=None) - _EPOCH - (offset or datetime.timedelta())
    return Time(since // datetime.timedelta.resolution, unit, offset is not None)


def _nanoseconds(fraction: str | None) -> int:
    return int((fraction or "").ljust(9, "0")[:9])


def _unit_of(fraction: str | None) -> str:
    return ("s", "ms", "us", "ns")[min(-(-len(fraction or "") // 3), 3)]
