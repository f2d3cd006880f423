"""The levels of a category that moved most, in arrays whose shapes do not depend on the data.

Results of one schema can then be stacked, whichever levels each of them met.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import totals_along

_SHOWN, NAME_BYTES = 8, 128


class MovedLevels(NamedTuple):
    """Some levels, the most changed first and then empty places.

    Attributes:
        spelled: (levels, bytes) their names, as ``spell`` gives them.
        shares: (levels, K) their shares of each group's rows.
    """

    spelled: Array
    shares: Array

    def named(self) -> tuple[list[str], Array]:
        """The names and shares of the levels that there are."""
        count = np.any(self.shares, axis=1).sum()
        return [read_spelled(row) for row in self.spelled[:count]], np.asarray(self.shares)[:count]


def find_moved(codes: Array, names: Sequence[str], masses: Array) -> tuple[MovedLevels, Array]:
    """Those levels and their codes, from the rows' codes and (K, N) weights."""
    counts = totals_along(codes + 1, masses, len(names) + 1 + _SHOWN)
    shares = ratio(counts, counts.sum(axis=1, keepdims=True)).T[1:]
    order = np.lexsort((-shares.sum(axis=1), -moves_of(shares).round(9)))[:_SHOWN]
    return MovedLevels(spell([*names, *[""] * _SHOWN])[order], shares[order]), order


def moves_of(shares: Array) -> Array:
    """How far each level's (levels, K) shares lie apart. A rare level's points count for more."""
    middle = (shares.max(axis=1) + shares.min(axis=1)) / 2
    return np.ptp(shares, axis=1) / (middle * (1 - middle) + 0.05) ** 0.5


def spell(names: Sequence[str]) -> Array:
    """(names, bytes) in UTF-8, each followed by zeros."""
    encoded = [_fitted(name.encode(errors="backslashreplace")) for name in names]
    return np.array(encoded, f"S{NAME_BYTES}").view(np.uint8).reshape(len(names), NAME_BYTES)


def read_spelled(row: Array) -> str:
    return np.asarray(row, np.uint8).tobytes().rstrip(b"\0").decode(errors="ignore")


def _fitted(name: bytes) -> bytes:
    """The middle is cut, since long names tend to differ at their ends."""
    half = NAME_BYTES // 2 - 2
    return name if len(name) <= NAME_BYTES else name[:half] + "…".encode() + name[-half:]
