"""Where two samples' tables of counts differ most. Each function gives a rough z-score first.

The scores only choose what to say of a relation that the test has flagged.
"""

import numpy as np
from scipy.special import ndtri

from swjax.core.numerics import Array, Scalar
from swjax.core.powers import ratio


def score_of_means(values: Array, counts: Array) -> Array:
    """The second sample's mean less the first's, for (bins,) values and (2, bins, ...) counts."""
    gap, variance = _gap_of_means(values, counts)
    return ratio(gap, variance**0.5)


def score_of_shares(counts: Array, totals: Array) -> Array:
    """The second sample's share less the first's, for (2, ...) counts."""
    shares, pooled = (counts.T / totals).T, counts.sum(axis=0) / totals.sum()
    return ratio(shares[1] - shares[0], (pooled * (1 - pooled) * np.sum(1 / totals)).clip(0) ** 0.5)


def ranges_of(counts: Array) -> Array:
    """(ranges, bins) marks of each run of the bins that hold rows, except the whole."""
    filled, place = np.flatnonzero(counts > 0), np.arange(len(counts))
    first, last = (filled[ends][:, None] for ends in np.triu_indices(len(filled)))
    marks = (first <= place) & (place <= last) & (counts > 0)
    return marks[marks.sum(axis=1) < len(filled)]


def best_box(joint: Array, by_third: bool) -> tuple[Scalar, list[Array], Array]:
    """The range of each axis in which the samples' shares differ most, and those shares."""
    pooled, totals = joint.sum(axis=0), joint.sum(axis=(1, 2, 3))
    ranges = [ranges_of(pooled.sum(axis=others)) for others in ((1, 2), (0, 2))]
    ranges.append(np.eye(2, dtype=bool) if by_third else np.ones((1, 2), bool))
    counts = np.einsum("kabc,ia,jb,lc->kijl", joint, *ranges, optimize=True)
    if not counts.size:
        return 0, [], totals
    scores = abs(score_of_shares(counts, totals))
    # A range with one end is easier to read, so one with two must be clearly better.
    scores -= 0.3 * (_has_two_ends(ranges[0])[:, None] + _has_two_ends(ranges[1]))[..., None]
    best = np.unravel_index(scores.argmax(), scores.shape)
    box = [own[place] for own, place in zip(ranges, best, strict=True)]
    return scores[best], box, counts[:, *best] / totals


def best_subgroup(by_second: Array) -> tuple[Scalar, Array]:
    """The second axis's range where the first moves most, scored against its move elsewhere."""
    ranges, places = ranges_of(by_second.sum(axis=(0, 1))), np.arange(by_second.shape[1])
    if not len(ranges):
        return 0, ranges
    (inside, noise), (outside, more) = (
        _gap_of_means(places, by_second @ r.T) for r in (ranges, ~ranges)
    )
    contrasts = abs(ratio(inside - outside, (noise + more) ** 0.5))
    best = np.argmax(contrasts * (abs(inside) >= abs(outside)) - 0.3 * _has_two_ends(ranges))
    return contrasts[best], ranges[best]


def dependence(joint: Array, by_third: bool) -> tuple[float, float]:
    """How clearly the axes' correlation differs, and how clearly any of their dependence does.

    Each sample is ranked on its own, so that no change in one column's values or gaps can show.
    """
    moments = []
    for counts in joint:
        shares = counts / counts.sum()
        first, second = (_factors(shares.sum(axis=others)) for others in ((1, 2), (0, 2)))
        third = _factors(shares.sum(axis=(0, 1)))[:1] if by_third else np.ones((1, 2))
        products = np.einsum("ia,jb,lc->ijlabc", first, second, third)
        correlations = np.einsum("ijlabc,abc->ijl", products, shares)
        halves = (
            first[:, None, None, :, None, None] ** 2 + second[:, None, None, :, None] ** 2
        ) / 2
        influences = products - correlations[..., None, None, None] * halves
        noise = np.einsum("ijlabc,abc->ijl", influences**2, shares) + 0.05
        moments.append((correlations, noise / counts.sum()))
    (before, noise), (after, more) = moments
    # Bins blur the samples' ranks differently, which may move a correlation a little.
    scores = (abs(after - before) - 0.02).clip(0) / (noise + more) ** 0.5
    return scores[0, 0, 0], scores.max()


def _factors(shares: Array) -> Array:
    """Standardised functions of one sample's ranks, at the bins that have these shares of it."""
    middle = (np.cumsum(shares) - shares / 2).clip(1e-4, 1 - 1e-4)
    scores, turns = ndtri(middle), np.pi * np.arange(3, 7)[:, None] * middle
    bands = (1 - abs(scores.clip(-1.5, 1.5) - np.linspace(-1.5, 1.5, 5)[:, None]) / 0.75).clip(0)
    factors = np.vstack([scores, abs(scores), bands, np.cos(turns)])
    centred = factors - (factors @ shares)[:, None]
    variances = centred**2 @ shares
    return ratio(centred, (variances * (variances > 1e-4))[:, None] ** 0.5)


def _gap_of_means(values: Array, counts: Array) -> tuple[Array, Array]:
    totals = counts.sum(axis=1)
    first, second = (np.tensordot(values**power, counts, (0, 1)) for power in (1, 2))
    means, pooled = ratio(first, totals), ratio(first.sum(axis=0), totals.sum(axis=0))
    spread = (ratio(second.sum(axis=0), totals.sum(axis=0)) - pooled**2).clip(0)
    both = totals.all(axis=0)
    return (means[1] - means[0]) * both, spread * ratio(1, totals).sum(axis=0) * both


def _has_two_ends(ranges: Array) -> Array:
    filled = np.flatnonzero(ranges.any(axis=0))
    return 1 * ~(ranges[:, filled[0]] | ranges[:, filled[-1]])
