"""Give the samples' clusters like sizes, where they do not have them already.

Clusters can be shuffled only if nothing tells one sample's from another's. Litters of two against
litters of eight, or independent rows against a resample, would be told apart by their sizes alone.
"""

import numpy as np
from scipy.special import ndtri

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array
from swjax.core.sorting import count_by, normal_scores, tie_groups
from swjax.core.xp import gather, sort_with_order, total_by
from swjax.permutation.layout import first_appearance

# How often sizes of one law are taken to differ, in their level and in their spread.
_FALSE_ALARMS = 0.05, 0.01


def with_like_sizes(members: Array, ids: Array, strata: Array | None, copies: Array) -> Array:
    """Which rows to keep.

    Args:
        members, ids: (K, N) the rows of each group, and (N,) their clusters.
        strata: (N,) ids, if sizes are to be compared within them.
        copies: What ``are_copies`` says of the rows.
    """
    mask = members.any(axis=0)
    leader = first_appearance(ids, mask)
    stratum = 0 * leader if strata is None else first_appearance(strata, mask)
    differ = _sizes_differ(members, leader, stratum)
    return (
        mask if xp.surely(~differ) else mask & (_trim(members, leader, stratum, copies) | ~differ)
    )


def are_copies(rows: Array, members: Array, ids: Array) -> Array:
    """Whether every cluster is copies of one of the (N, d) rows."""
    mask = members.any(axis=0)
    return ((gather(rows, first_appearance(ids, mask)) == rows).all(axis=1) | ~mask).all()


def _sizes(members: Array, leader: Array) -> tuple[Array, Array]:
    """For each row: the size of its cluster, and whether it stands for that cluster."""
    mask = members.any(axis=0)
    sizes = count_by(leader, mask)[leader]
    return sizes, mask & (leader == xp.arange(len(mask)))


@staged()
def _sizes_differ(members: Array, leader: Array, stratum: Array) -> Array:
    """A rank test of each group's sizes against the rest, within strata and in either direction."""
    (sizes, leads) = _sizes(members, leader)
    scores = normal_scores(*sort_with_order(xp.where(leads, sizes, np.inf)[None]))[0]
    count, counts = count_by(stratum, leads).clip(1) * 1.0, _by_stratum(members, leads, stratum)
    tests, differ = len(members) - (len(members) == 2), False
    for values, chance in zip((scores, scores**2), _FALSE_ALARMS, strict=True):
        centred = (values - (total_by(stratum, values * leads) / count)[stratum]) * leads
        spread = total_by(stratum, centred**2) / (count * (count - 1)).clip(1)
        variances = spread * counts * (count - counts)
        gaps = xp.stack([total_by(stratum, own * centred) for own in members])
        z = -ndtri(chance / tests / 2)
        differ |= (gaps.sum(axis=1) ** 2 > z**2 * variances.sum(axis=1) + 1e-6).any()
        # The strata's squared scores add up to a chi-square, whose cube root is nearly normal.
        varies = variances > 1e-6
        freedom = varies.sum(axis=1).clip(1)
        mean = (gaps**2 * varies / variances.clip(1e-6)).sum(axis=1) / freedom
        differ |= (xp.cbrt(mean) > 1 - 2 / (9 * freedom) + z * (2 / (9 * freedom)) ** 0.5).any()
    return differ


def _by_stratum(members: Array, leads: Array, stratum: Array) -> Array:
    """(K, N) how many clusters each group has in the stratum of each number."""
    return xp.stack([count_by(stratum, own & leads) for own in members])


@staged()
def _trim(members: Array, leader: Array, stratum: Array, copies: Array) -> Array:
    """Cut each cluster down to the least size that any group has at its quantile in its stratum.

    If every cluster is copies of one row, its size is that row's weight, as after importance
    resampling. One copy is then kept with a chance in proportion, which keeps the sample's law.
    """
    mask = members.any(axis=0)
    group, (sizes, leads) = members.argmax(axis=0), _sizes(members, leader)
    lots = _lots(xp.cumsum(mask))

    by_size = xp.lexsort((lots, sizes, stratum, group, ~leads))
    counts = _by_stratum(members, leads, stratum)
    starts, counts = (
        (xp.cumsum(counts).reshape(counts.shape) - counts)[:, stratum],
        counts[:, stratum],
    )
    # Where a cluster stands among its group's, and which cluster of each group stands there.
    own = group, xp.arange(len(mask))
    quantile = (xp.argsort(by_size) - starts[own]).astype(np.float32) + 0.5
    quantile = (quantile / xp.maximum(counts[own], 1).astype(np.float32)).clip(0, 1)
    ranks = (quantile * counts.astype(np.float32)).astype(np.int32)
    matches = starts + xp.minimum(ranks, counts - 1)
    limit = xp.where(counts > 0, sizes[by_size][matches], sizes).min(axis=0)

    largest = (members * sizes).max(axis=1)[group]
    limit = xp.where(copies, (lots >> 1).astype(np.int32) % xp.maximum(largest, 1) < sizes, limit)

    cluster = xp.where(mask, leader, -1)
    order = xp.lexsort((_lots(lots), cluster))
    within = (xp.arange(len(mask)) - tie_groups(cluster[order])[0])[xp.argsort(order)]
    return mask & (within < limit[leader])


def _lots(numbers: Array) -> Array:
    """Scramble distinct numbers into distinct ones that follow no order the rows could have.

    As in thinning a series, the choice of rows needs no key: it only has to ignore their values.
    """
    lots = numbers.astype(np.uint32)
    for odd in 0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35:
        lots = lots * np.uint32(odd)
        lots = lots ^ (lots >> 15)
    return lots
