"""P-values for features that hold whichever other features, or relations between them, changed.

The largest score over the splits is a fair yardstick only if the samples share their correlations.
Bonferroni's bound needs only each column's own null law: it is the mean number of columns that
reach a score. Few splits get that far out, so the columns are counted at a moderate score, and a
normal tail carries the count on from there.
"""

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array
from swjax.permutation.decision import adjusted_pvalues
from swjax.two_sample.adaptive.evidence import TIE

COUNTED_FROM = 2.0
"""The z-score from which a column is counted."""


@staged()
def feature_pvalues(
    scores: Array, largest: Array, counts: Array, seen: Array, pvalue: Array, features: int
) -> Array:
    """From the features' observed scores, and each split's largest score and count.

    Args:
        seen, pvalue: The splits that the test ranked, the observed one first, and its p-value.
        features: How many features there are.
    """
    by_largest = adjusted_pvalues(scores, largest, seen, TIE, 0 * pvalue)
    mean_count = xp.where(seen, counts, 0)[1:].sum() / xp.maximum(seen.sum() - 1, 1)
    bound = mean_count * xp.ndtr(-xp.maximum(scores, COUNTED_FROM)) / xp.ndtr(-COUNTED_FROM)
    # No one feature reaches a score more often than the largest does, which helps small samples.
    bound = xp.minimum(xp.minimum(bound, features * by_largest), 1).astype(pvalue.dtype)
    return xp.maximum(xp.maximum(by_largest, bound), pvalue)
