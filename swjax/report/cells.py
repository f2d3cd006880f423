"""Distributions, differences and single values, as a few words in the user's units."""

import numpy as np

from swjax.core.numerics import Array, Scalar
from swjax.report.record import Report

_LONGEST_NAME = 32
_SECONDS = {" days": 86_400, " h": 3600, " min": 60, " s": 1}


def cells_of(report: Report, feature: int) -> list[str]:
    """The categories that moved most, the share that is true, or a centre and a spread."""
    kind, groups = report.kinds[feature], range(len(report.groups))
    if kind == "category":
        names, shares = report.levels_of(feature)
        shown = list(zip(map(shorten, names[:2]), shares, strict=False))
        return [", ".join(f"{name} {percent(own[k])}" for name, own in shown) for k in groups]
    means, deviations = report.profiles.means[feature], report.profiles.deviations[feature]
    low, median, high = quartiles(report.profiles.quantiles[feature])
    rare = (low == high).any()  # quartiles say nothing of rare events
    spreads = deviations if rare else high - low
    detail = np.fmax.reduce(spreads)

    def cell(k: int) -> str:
        if kind == "boolean":
            return f"{percent(means[k])} true"
        if kind == "date":
            centre = f"mean {_date(means[k], detail)}" if rare else _date(median[k], detail)
            return f"{centre} ({'sd' if rare else 'IQR'} {amount_of(kind, spreads[k])})"
        factor, unit = _unit_of(kind, np.nanmax(abs(means)))
        if rare:
            mean = _number(factor * means[k], factor * detail)
            return f"mean {mean}{unit} (sd {factor * deviations[k]:.3g})"
        middle, first, last = (
            _number(factor * value[k], factor * detail) for value in (median, low, high)
        )
        return f"{middle}{unit} ({first} to {last})"

    entry = f"{report.part_of(feature)}: " * (kind == "vector")
    return ["no values" if np.isnan(means[k]) else entry + cell(k) for k in groups]


def difference_of(report: Report, feature: int, pair: int = 0, labelled: bool = True) -> str:
    """A signed difference with its interval, as in "+0.51 (0.27 to 0.75)"."""
    kind = report.kinds[feature]
    limits = np.array([part[pair, feature] for part in report.differences[:3]], float)
    if np.isnan(limits[0]):
        return ""
    label = f"{shorten(part)}: " if labelled and (part := report.part_of(feature, pair)) else ""
    factor, unit = _unit_of(kind, np.nanmax(abs(limits)))
    limits *= factor
    detail = np.ptp(limits) / 2 if np.ptp(limits) > 0 else abs(limits[0])
    estimate, low, high = (rounded(value, detail) for value in limits)
    sign = "+" * (not estimate.startswith("-") and bool(estimate.strip("0.")))
    interval = "no interval" if np.isnan(limits).any() else f"{low} to {high}"
    return f"{label}{sign}{estimate}{unit} ({interval})"


def rounded(value: Scalar, detail: Scalar) -> str:
    """To the place of the second digit of ``detail``."""
    value, detail = float(value), float(detail)
    if not (0 < detail < np.inf and np.isfinite(value)):
        return f"{value + 0:.3g}"
    place = int(np.floor(np.log10(detail))) - 1
    if not -7 < place < 9 or abs(value) > 1e12:
        digits = np.clip(np.floor(np.log10(abs(value) or detail)) - place + 1, 1, 15)
        return f"{value + 0:.{int(digits)}g}"
    return f"{round(value, -min(place, 0)) + 0:,.{max(-place, 0)}f}"


def value_of(kind: str, value: Scalar, detail: Scalar) -> str:
    """One value of a feature, with enough digits to show differences of this size."""
    if kind == "date":
        return _date(value, detail)
    factor, unit = _unit_of(kind, value) if kind == "duration" else (1, "")
    return _number(value * factor, detail * factor) + unit


def amount_of(kind: str, amount: Scalar) -> str:
    """The size of a change in a feature's values."""
    factor, unit = _unit_of(kind, amount)
    amount = abs(float(amount)) * factor
    return rounded(amount, amount) + unit


def _unit_of(kind: str, amount: Scalar) -> tuple[float, str]:
    """The factor that brings such an amount to the unit in which people would say it."""
    if kind not in ("date", "duration"):
        return (100, " points") if kind in ("category", "boolean") else (1, "")
    stored = _SECONDS[" days"] if kind == "date" else 1
    unit = next((own for own in _SECONDS if abs(float(amount)) * stored >= 2 * _SECONDS[own]), " s")
    return stored / _SECONDS[unit], unit


def quartiles(quantiles: Array) -> Array:
    """The three quartiles first, from a profile's quantiles on the last axis."""
    return np.moveaxis(np.asarray(quantiles)[..., 1:-1], -1, 0)


def percent(share: Scalar) -> str:
    """Whole percents, with decimals within 1% of either end, so that none is rounded to it."""
    share = float(np.clip(np.round(share, 7), 0, 1))
    nearest_end = min(share, 1 - share) or 1
    return f"{share:.{int(max(0, np.ceil(-np.log10(nearest_end)) - 1 - (nearest_end < 1e-3)))}%}"


def shorten(name: str) -> str:
    """One printable line. The middle is cut, since long names tend to differ at their ends."""
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def as_dates(days: Array) -> Array:
    return (np.round(days * 86_400)).astype("datetime64[s]")


def _date(days: Scalar, spread: Scalar) -> str:
    unit = "D" if spread > 3 or days % 1 == 0 else "s"
    return str(as_dates(np.array(days)).astype(f"datetime64[{unit}]"))


def _number(value: Scalar, detail: Scalar) -> str:
    """Three digits, and more where a large offset would hide the detail."""
    value = float(value)
    if not abs(value) > 0:
        return "0"
    size = np.log10(abs(value))
    digits = np.clip(np.ceil(size - np.log10(abs(float(detail) or value))) + 2, 3, 15)
    digits = np.fmax(digits, np.floor(size) + 1 if size < 7 or (digits > 6 and size < 15) else 3)
    return f"{value:.{int(digits)}g}"
