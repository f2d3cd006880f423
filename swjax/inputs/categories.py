"""A category as a bounded number of numeric columns, chosen from the pooled rows alone."""

import hashlib
from collections.abc import Hashable, Sequence

import numpy as np

from swjax.inputs.kinds import BLANKS

MOST_LEVELS, BUCKETS = 32, 16
_MOST_DISTINCT_SHARE, _FEW_LEVELS = 0.9, 10


def encode_category(
    name: Hashable, codes: np.ndarray, levels: Sequence[str], marked: np.ndarray
) -> list[tuple[str, np.ndarray]]:
    """Labelled columns: an indicator for each common level, and a summary of the others.

    Args:
        codes: (N,) positions in the sorted ``levels``, and -1 for a missing value.
        marked: (N,) the rows that take part.
    """
    # A missing value is one more level, which -1 finds at the end.
    counts = np.bincount(codes[marked] % (len(levels) + 1), minlength=len(levels) + 1)
    _refuse_identifiers(name, counts[:-1])
    # A level such as "NA" has the place that it would have once a CSV reader took it for missing.
    is_blank = np.array([*(level in BLANKS for level in levels), True])
    order = np.lexsort((-counts, ~is_blank))
    order = order[counts[order] > 0]
    common, rare = order[:MOST_LEVELS], order[MOST_LEVELS:]

    def indicator(code: int) -> tuple[str, np.ndarray]:
        if code == len(levels):
            return f"{name} is missing", codes < 0
        return f"{name} = {levels[code]}", codes == code

    # With two levels, either indicator says it all.
    columns = [indicator(code) for code in (common[1:] if len(common) == 2 else common)]
    if len(rare):
        # Levels that only one sample has unbalance the buckets, and tend to be the rarest.
        bucket = np.full(len(counts), -1)
        bucket[rare] = [_digest(levels[code]) % BUCKETS for code in rare]
        columns += [(f"{name}, rare values", bucket[codes] == k) for k in np.unique(bucket[rare])]
        columns.append((f"{name}, how common", np.log1p(counts[codes]) / np.log1p(counts.max())))
    return columns or [(str(name), np.zeros(len(codes)))]


def _digest(level: str) -> int:
    """Unlike ``hash``, this is the same in every process."""
    text = level.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=4).digest())


def _refuse_identifiers(name: Hashable, counts: np.ndarray) -> None:
    distinct, rows = np.count_nonzero(counts), counts.sum()
    if distinct > max(_FEW_LEVELS, _MOST_DISTINCT_SHARE * rows):
        raise ValueError(
            f"Column {name!r} is text that is nearly all distinct ({distinct:,} values in {rows:,} "
            "rows), so its values cannot be compared as categories. Drop it if it is an id, embed "
            "it if it is free text, or convert it if it spells numbers or dates."
        )
