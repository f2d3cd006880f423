"""Rows that are exact copies. A test takes rows for independent draws, and copies are not."""

from typing import NamedTuple

import numpy as np

from swjax.core.numerics import Array, float_bits
from swjax.core.sorting import count_by, runs
from swjax.core.xp import unsort


class Repeats(NamedTuple):
    """Counts of rows.

    Attributes:
        within: (K,) for each group, those that repeat an earlier row of that group.
        shared: Those whose values occur in more than one group.
        unique: Those whose values occur once.
    """

    within: Array
    shared: Array
    unique: Array

    def notes(self, groups: tuple[str, ...], differ: bool) -> list[str]:
        """A sentence if there are copies. Mere ties fall within and across the groups alike."""
        repeated = self.within.sum()
        if differ and repeated > 4 * self.shared and 10 * self.unique > repeated:
            counts = (f"{n:,} in {name}" for name, n in zip(groups, self.within, strict=True) if n)
            return [
                f"Some rows repeat another row exactly: {', '.join(counts)}. Copies alone can make "
                "samples differ. Drop duplicates, or if the rows were resampled, give their "
                "originals' ids as Design(clusters=...)."
            ]
        if self.shared > 8 * (repeated + 1):
            return [
                f"{self.shared:,} rows have an exact copy in another sample. Copies make samples "
                "look alike, so the p-value may be too large."
            ]
        return []


def count_repeats(rows: Array, members: Array) -> Repeats:
    """Count the copies among the rows that (K, N) ``members`` puts in each group."""
    original = _first_copies(rows, members.any(axis=0))
    counts = np.stack([count_by(original, own) for own in members])
    total = counts.sum(axis=0)
    shared = (total * ((counts > 0).sum(axis=0) > 1)).sum()
    return Repeats(np.maximum(counts - 1, 0).sum(axis=1), shared, (total == 1).sum())


def _first_copies(rows: Array, mask: Array) -> Array:
    """For each of the (N, d) rows in the mask, the place of the first such row that equals it."""
    rows = np.where(rows == 0, 0, rows)  # Zero has two signs.
    bits = float_bits(rows).view(f"uint{8 * rows.dtype.itemsize}")
    # Round numbers differ only in their high bits, so those are folded down before they are mixed.
    half, odd = 4 * rows.dtype.itemsize, 2 * np.arange(rows.shape[1], dtype=bits.dtype) + 1
    mixed = (bits ^ (bits >> half)) * (odd * np.uint32(0x9E3779B9))
    digests = ((mixed ^ (mixed >> half)) * np.uint32(0x85EBCA6B)).sum(axis=1, dtype=bits.dtype)

    order = np.lexsort((digests, ~mask))
    ordered, inside = rows[order], mask[order]
    differs = (ordered[1:] != ordered[:-1]).any(axis=1) | (inside[1:] != inside[:-1])
    first = runs(np.concatenate([np.ones(1, bool), differs]))[0]
    return unsort(order[first][None], order[None])[0]
