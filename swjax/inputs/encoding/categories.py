"""A category as a bounded number of numeric columns, chosen from the pooled rows alone."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from swjax.inputs.encoding.columns import BLANKS, Text

MOST_LEVELS, BUCKETS, NOVELTY_MARKS = 32, 16, 13
_MOST_DISTINCT_SHARE, _FEW_LEVELS = 0.9, 10


class Levels(NamedTuple):
    """A fitted category. A gap is one more level, which comes last so that the code -1 finds it.

    Attributes:
        names: The levels that were counted, in sorted order, and then any others.
        counts: How many rows have each, and then how many have a gap.
    """

    names: tuple[str, ...]
    counts: np.ndarray

    @classmethod
    def fit(cls, columns: Iterable[Text]) -> "Levels":
        columns = list(columns)
        counts, rows = count_levels(columns), sum(column.size for column in columns)
        # A CSV reader takes a level such as "None" for a gap, so beside gaps it must be one too.
        blanks = BLANKS & counts.keys()
        if len(blanks) > 1 or counts.total() < rows:
            counts = Counter({name: count for name, count in counts.items() if name not in blanks})
        names = tuple(sorted(counts))
        return cls(names, np.array([*(counts[name] for name in names), rows - counts.total()]))

    def are_identifiers(self, samples: int) -> bool:
        """Whether nearly every row has its own level, as with names, ids and free text.

        Each of several samples may hold the same id once.
        """
        distinct = len(self.names) > _MOST_DISTINCT_SHARE * self.counts[:-1].sum()
        return len(self.names) > _FEW_LEVELS and (distinct or self.counts[:-1].max() <= samples)

    def including(self, columns: Iterable[Text]) -> "Levels":
        """With any new levels of these columns at a count of 0, which changes no encoded column."""
        new = sorted(count_levels(columns).keys() - BLANKS - set(self.names))
        return Levels((*self.names, *new), np.insert(self.counts, -1, np.zeros(len(new), int)))

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        """(rows, NOVELTY_MARKS) whether a row has a level that was never counted, whether it has
        such a gap, and bits of a new level's name as signs, which tell two new ones apart."""
        new = np.flatnonzero(self.counts[:-1] == 0)
        digests = np.array([_digest(self.names[code]) for code in new], int)
        marks = np.zeros((len(self.counts), NOVELTY_MARKS))
        marks[new, 0], marks[-1, 1] = 1, self.counts[-1] == 0
        marks[new, 2:] = 2 * (digests[:, None] >> np.arange(NOVELTY_MARKS - 2) & 1) - 1
        return marks[codes]

    def codes(self, column: Text) -> np.ndarray:
        """Each row's place among the levels."""
        places = dict.fromkeys(BLANKS, -1) | {level: k for k, level in enumerate(self.names)}
        return np.array([*(places[text] for text in column.spellings), -1], np.int32)[column.codes]

    def encode(self, name: Hashable, codes: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """Labelled columns: an indicator for each common level, and a summary of the others."""
        # A level such as "NA" has the place that it would have as a gap.
        is_blank = np.array([*(level in BLANKS for level in self.names), True])
        order = np.lexsort((-self.counts, ~is_blank))
        order = order[self.counts[order] > 0]
        common, rare = order[:MOST_LEVELS], order[MOST_LEVELS:]

        def indicator(code: int) -> tuple[str, np.ndarray]:
            if code == len(self.names):
                return f"{name} is missing", codes < 0
            return f"{name} = {self.names[code]}", codes == code

        # With two levels, either indicator says it all.
        columns = [indicator(code) for code in (common[1:] if len(common) == 2 else common)]
        if len(rare):
            # Levels that only one sample has unbalance the buckets, and tend to be the rarest.
            bucket = np.full(len(self.counts), -1)
            bucket[rare] = [_digest(self.names[code]) % BUCKETS for code in rare]
            of_row, frequency = bucket[codes], np.log1p(self.counts)
            columns += [(f"{name}, rare values", of_row == k) for k in np.unique(bucket[rare])]
            columns.append((f"{name}, how common", frequency[codes] / frequency.max()))
        return columns


def count_levels(columns: Iterable[Text]) -> Counter[str]:
    """How many rows of all these columns have each spelling."""
    counts: Counter[str] = Counter()
    for column in columns:
        own = np.bincount(column.codes + 1, minlength=len(column.spellings) + 1)[1:]
        counts.update(dict(zip(column.spellings, own.tolist(), strict=True)))
    return +counts


def _digest(level: str) -> int:
    """Unlike ``hash``, this is the same in every process."""
    text = level.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=4).digest())
