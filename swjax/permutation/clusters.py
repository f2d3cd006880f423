"""Give the samples' clusters like sizes, where they do not have them already.

Clusters can be shuffled only if nothing tells one sample's from another's. Litters of two against
litters of eight, or independent rows against a resample, would be told apart by their sizes alone.
"""

import numpy as np
from scipy.special import ndtri

from swjax.numerics import Array, is_traced, namespace, numpy_or_jit
from swjax.permutation.layout import first_appearance
from swjax.sorting import count_by, normal_scores, sort_with_order, tie_groups

# How often sizes of one law are taken to differ, in their level and in their spread.
_FALSE_ALARMS = 0.05, 0.01


def with_like_sizes(
    rows: Array, members: Array, ids: Array, can_mask: bool = True
) -> tuple[Array, Array]:
    """Which of the (N, d) rows to keep, and whether a traced call can give a p-value for them.

    Args:
        members, ids: (K, N) the rows of each group, and (N,) their clusters.
        can_mask: Whether the test can leave out rows that only a traced value names.
    """
    real = members.any(axis=0)
    leader = first_appearance(ids, real)
    differ = _sizes_differ(members, leader)
    if not is_traced(differ) and not differ:
        return real, True
    if is_traced(differ) and not can_mask:
        return real, ~differ
    copies = ((namespace(rows, leader).asarray(rows)[leader] == rows).all(axis=1) | ~real).all()
    if is_traced(copies) and not can_mask:
        return _trim(members, leader, np.False_), ~copies
    return real & (_trim(members, leader, copies) | ~differ), True


def _sizes(members: Array, leader: Array) -> tuple[Array, Array]:
    """For each row: the size of its cluster, and whether it stands for that cluster."""
    xp, real = namespace(members, leader), members.any(axis=0)
    sizes = count_by(leader, real)[leader]
    return sizes, real & (leader == xp.arange(len(real)))


@numpy_or_jit()
def _sizes_differ(members: Array, leader: Array) -> Array:
    """A rank test of each group's sizes against the rest."""
    xp, (sizes, leads) = namespace(members, leader), _sizes(members, leader)
    scores = normal_scores(*sort_with_order(xp.where(leads, sizes, xp.inf)[None]))[0]
    count, counts = 1.0 * leads.sum(), (members & leads).sum(axis=1)
    tests, differ = len(members) - (len(members) == 2), False
    for values, chance in zip((scores, scores**2), _FALSE_ALARMS, strict=True):
        centred = (values - values.sum() / count) * leads
        variances = (
            (centred**2).sum() * counts * (count - counts) / xp.maximum(count * (count - 1), 1)
        )
        gaps = (members * centred).sum(axis=1)
        differ |= (gaps**2 > ndtri(chance / tests / 2) ** 2 * variances + 1e-6).any()
    return differ


@numpy_or_jit()
def _trim(members: Array, leader: Array, copies: Array) -> Array:
    """Cut each cluster down to the least size that any group has at the same quantile.

    If every cluster is copies of one row, its size is that row's weight, as after importance
    resampling. One copy is then kept with a chance in proportion, which keeps the sample's law.
    """
    xp, real = namespace(members, leader, copies), members.any(axis=0)
    group, (sizes, leads) = members.argmax(axis=0), _sizes(members, leader)
    lots = _lots(xp.cumsum(real))

    by_size = xp.lexsort((lots, sizes, group, ~leads))
    counts = (members & leads).sum(axis=1)
    starts = xp.cumsum(counts) - counts
    # Where a cluster stands among its group's, and which cluster of each group stands there.
    quantile = (xp.argsort(by_size) - starts[group]).astype(np.float32) + 0.5
    quantile = (quantile / xp.maximum(counts[group], 1).astype(np.float32)).clip(0, 1)
    ranks = (quantile * counts[:, None].astype(np.float32)).astype(np.int32)
    matches = starts[:, None] + xp.minimum(ranks, counts[:, None] - 1)
    limit = sizes[by_size][matches].min(axis=0)

    largest = (members * sizes).max(axis=1)[group]
    limit = xp.where(copies, (lots >> 1).astype(np.int32) % xp.maximum(largest, 1) < sizes, limit)

    cluster = xp.where(real, leader, -1)
    order = xp.lexsort((_lots(lots), cluster))
    within = (xp.arange(len(real)) - tie_groups(cluster[order])[0])[xp.argsort(order)]
    return real & (within < limit[leader])


def _lots(numbers: Array) -> Array:
    """Scramble distinct numbers into distinct ones that follow no order the rows could have.

    As in thinning a series, the choice of rows needs no key: it only has to ignore their values.
    """
    lots = numbers.astype(np.uint32)
    for odd in 0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35:
        lots = lots * np.uint32(odd)
        lots = lots ^ (lots >> 15)
    return lots
