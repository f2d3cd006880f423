"""What the columns of an encoded pair stand for."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.inputs.encoding.columns import Kind
from swjax.inputs.pair import Pair


class Features(NamedTuple):
    """The user's F features, which a pair holds as D columns of N rows.

    Attributes:
        names: The features' names, or None for plain arrays.
        kinds: What each holds. Dates count days since 1970, and durations seconds.
        owners: (D,) each column's feature, in ascending order, and then -1 for padding.
        is_value: (D,) whether a column holds the user's own numbers, with any gaps filled.
        gaps: For each feature with missing values, (N,) which rows lack it.
        codes, levels: For each category, (N,) positions among its levels' names; -1 if missing.
        left_out: The columns that are no features, each with the reason.
    """

    names: tuple[Hashable, ...] | None
    kinds: tuple[Kind, ...]
    owners: np.ndarray
    is_value: np.ndarray
    gaps: dict[int, np.ndarray]
    codes: dict[int, np.ndarray]
    levels: dict[int, tuple[str, ...]]
    left_out: tuple[tuple[Hashable, str], ...] = ()

    def take(self, rows: np.ndarray) -> "Features":
        """The record for some of the rows."""
        gaps, codes = jax.tree.map(lambda by_row: by_row[rows], (self.gaps, self.codes))
        return self._replace(gaps=gaps, codes=codes)

    def shares(self) -> np.ndarray:
        """(D,) weights that give every feature the same total, and padding none."""
        widths = np.bincount(self.owners + 1)[self.owners + 1]
        return (self.owners >= 0) / (widths * len(self.kinds))

    def families(self) -> np.ndarray:
        """(D,) ids, which are shared by the columns that encode one value, and by padding."""
        in_vector = np.array([kind == "vector" for kind in self.kinds])[self.owners]
        return np.where(self.is_value & in_vector, -2 - np.arange(len(self.owners)), self.owners)

    def marks_gaps(self) -> np.ndarray:
        """(D,) which columns say whether a feature is missing. It is the first that is no value."""
        after_value = np.r_[True, self.is_value[:-1] | (np.diff(self.owners) != 0)]
        return np.isin(self.owners, list(self.gaps)) & ~self.is_value & after_value

    def filled(self, columns: slice, size: int) -> np.ndarray:
        """(columns, N) where these columns hold a stand-in for a missing number."""
        owners, is_value = self.owners[columns], self.is_value[columns]
        filled = np.zeros((len(owners), size), bool)
        for feature in self.gaps.keys() & owners.tolist():
            filled[(owners == feature) & is_value] = self.gaps[feature]
        return filled

    def largest(self, by_column: Any) -> Any:
        """(F, ...) the largest of each feature's (D, ...) values."""
        owners = self.owners[self.owners >= 0]
        by_column = by_column[: len(owners)]
        return by_column if len(owners) == len(self.kinds) else xp.largest_by(owners, by_column)

    def as_numbers(self, pair: Pair) -> Any:
        """The table's own columns in order, with gaps filled and categories as their codes."""
        if self.is_value.all():
            return pair.given
        places = np.searchsorted(self.owners[self.is_value], list(self.codes))
        codes = np.reshape(list(self.codes.values()), (len(places), len(pair.rows)))
        return xp.insert(pair.given[:, self.is_value], places, codes.T, axis=1)
