"""Find chains, or stretches of one series, that lie further apart than their dependence allows."""

import numpy as np
from scipy.special import ndtri

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array, Tree
from swjax.permutation.autocorrelation import level_and_spread

# How often a series may be refused by mistake, and how often one chain may be chosen by mistake.
_FALSE_REFUSAL, _FALSE_CHOICE = 4e-3, 5e-3
# The quarters and the eighths of a series, in eighths.
_STARTS, _ENDS = np.r_[0:8:2, 0:8], np.r_[2:9:2, 1:9]
_PLAIN_GAP = 6.0  # standard errors between two samples that no test will miss


@staged()
def has_stray_stretch(rows: Array, mask: Array, time: Array) -> Array:
    """Whether a quarter or an eighth of a series is unlike the rest, in any column."""
    series = level_and_spread(rows.T, mask)
    clock, count = xp.cumsum(mask), mask.sum()
    centred = _centred(series, mask)
    totals = xp.pad(xp.cumsum(centred, axis=1), [(0, 0), (1, 0)])
    starts, ends = count * _STARTS // 8, count * _ENDS // 8
    before, after = (totals[:, xp.searchsorted(clock, at, side="right")] for at in (starts, ends))
    scores = _standardised(after - before, ends - starts, centred, count, time)
    return _is_significant(scores, _FALSE_REFUSAL)


@staged()
def telling_chains(
    rows: Array, mask: Array, time: Array, kept: Array, other: Array, other_kept: Array
) -> Array:
    """Which chains to compare with the other sample: all, unless a stray one would be diluted.

    Chains that disagree cannot all follow the other sample's law. So choosing the furthest of
    them raises the level by no more than the chance of seeing disagreement where there is none.

    Args:
        mask: (chains, draws) which of ``rows`` take part.
        time: Their autocorrelation time.
        kept, other_kept: Which of ``rows`` and of ``other`` thinning keeps.
    """
    size = len(rows)
    both = xp.concatenate([mask.ravel(), other_kept])
    series = level_and_spread(xp.concatenate([rows, other]).T, both)
    lengths, count = mask.sum(axis=1), mask.sum()
    centred = _centred(series[:, :size], mask.ravel())
    sums = centred.reshape(-1, *mask.shape).sum(axis=2)
    scores = _standardised(sums, lengths, centred, count, time)

    worst = scores.max(axis=1).argmax()
    line, other_count = series[worst], other_kept.sum().clip(1)
    gap = line[:size].sum() / count.clip(1) - line[size:].sum() / other_count
    variance = (_centred(line[None], both) ** 2).sum() / both.sum().clip(1)
    diluted = gap**2 < _PLAIN_GAP**2 * variance * (1 / kept.sum().clip(1) + 1 / other_count)
    furthest = (abs(gap + sums[worst] / lengths.clip(1)) * xp.sqrt(lengths)).argmax()
    return (xp.arange(len(mask)) == furthest) | ~(_is_significant(scores, _FALSE_CHOICE) & diluted)


def _centred(series: Array, mask: Array) -> Array:
    return (series - series.sum(axis=1, keepdims=True) / mask.sum().clip(1)) * mask


def _standardised(sums: Tree, lengths: Array, centred: Array, count: Array, time: Array) -> Array:
    """(series, parts) how many standard errors each part's sum of a centred series is from 0."""
    count = count.clip(1)
    variance = (centred**2).sum(axis=1, keepdims=True) / count
    # As in Bernstein's inequality, so that a few rare values do not pass for a difference.
    skew = abs(sums) * abs(centred).max(axis=1, keepdims=True) / 3
    return abs(sums) / (time * variance * lengths * (1 - lengths / count) + skew + 1e-3) ** 0.5


def _is_significant(scores: Array, false_alarm: float) -> Array:
    return scores.max() > -ndtri(false_alarm / 2 / scores.size)
