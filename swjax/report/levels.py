"""The levels of a category that moved most, in arrays whose shapes do not depend on the data.

Results of one schema can then be stacked, whichever levels each of them met.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swjax.core.numerics import Array
from swjax.core.tracing import is_traced

_SHOWN, _NAME_BYTES = 8, 128


class MovedLevels(NamedTuple):
    """Some levels, the most changed first and then empty places.

    Attributes:
        spelled: (levels, bytes) their names in UTF-8, each followed by zeros.
        shares: (levels, K) their shares of each group's rows.
    """

    spelled: Array
    shares: Array

    def listed(self) -> tuple[list[str], np.ndarray]:
        """The names and shares of the levels that there are."""
        spelled = np.asarray(self.spelled, np.uint8)
        names = [
            row.tobytes().rstrip(b"\0").decode(errors="ignore") for row in spelled if row.any()
        ]
        return names, np.asarray(self.shares)[: len(names)]


def find_moved(codes: np.ndarray, names: Sequence[str], members: Array) -> MovedLevels:
    """From each row's place among the ``names``, and the (K, N) rows of each group."""
    moved = MovedLevels(np.zeros((_SHOWN, _NAME_BYTES), np.uint8), np.zeros((_SHOWN, len(members))))
    if is_traced(members):  # The levels' ranks are unknown, and their names cannot wait for them.
        return moved
    counts = [np.bincount(codes[own] + 1, minlength=len(names) + 1) for own in members]
    shares = (counts / members.sum(axis=1, keepdims=True)).T[1:]
    # The change of √share weighs a new or vanished level as its evidence does.
    order = np.lexsort((-shares.sum(axis=1), -np.ptp(shares**0.5, axis=1).round(12)))
    for place, level in enumerate(order[shares[order].any(axis=1)][:_SHOWN]):
        name = _fitted(names[level].encode(errors="backslashreplace"))
        moved.spelled[place, : len(name)] = list(name)
        moved.shares[place] = shares[level]
    return moved


def _fitted(name: bytes) -> bytes:
    """The middle is cut, since long names tend to differ at their ends."""
    half = _NAME_BYTES // 2 - 2
    return name if len(name) <= _NAME_BYTES else name[:half] + "…".encode() + name[-half:]
