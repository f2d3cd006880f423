"""Times that were stored in different units are compared in the coarsest."""

import datetime
from collections.abc import Iterable, Sequence

import numpy as np

UNITS = "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns"
"""NumPy's units of time, from the coarsest."""


def unit_of(times: np.ndarray) -> str:
    return np.datetime_data(times.dtype)[0]


def coarsest(units: Iterable[str]) -> str:
    return min((unit for unit in units if unit in UNITS), key=UNITS.index, default=UNITS[-1])


def rounded_down(times: np.ndarray, unit: str) -> np.ndarray:
    """The times in this unit, unless their own is coarser."""
    return times.astype(f"{times.dtype.kind}8[{coarsest([unit_of(times), unit])}]")


def in_coarsest_unit(parts: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    """Arrays of NumPy's or Python's times in one unit, or None if any holds something else."""
    typed = [_as_numpy(part) if part.dtype == object else part for part in parts]
    if {part.dtype.kind for part in typed} not in ({"M"}, {"m"}):
        return None
    unit = coarsest(map(unit_of, typed))
    return [rounded_down(part, unit) for part in typed]


def _as_numpy(objects: np.ndarray) -> np.ndarray:
    known = [entry for entry in objects if entry is not None]
    spans = datetime.timedelta | np.timedelta64
    for code, types in ("M8", datetime.date | np.datetime64), ("m8", spans):
        if all(isinstance(entry, types) and not getattr(entry, "tzinfo", None) for entry in known):
            return np.array(objects.tolist(), code)
    return objects
