"""The difference between two groups' means, with a 95% interval that respects the design.

The variance is the sum of the units' squared terms, corrected for their leverage, with
Satterthwaite's degrees of freedom. As in Wilson's interval for a rate, each end is judged by the
variance that it would have itself, which grows towards a long tail. The groups' ends are then
combined as Newcombe (1998) combines them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.report.study import Study, in_safe_units, within

CONFIDENCE = 0.95
# A sample's skewness falls short of its law's, and most when its mean does. With this factor the
# interval keeps its confidence on lognormal data.
_MORE_SKEW, _ROUNDING = 1.5, 1e-15
_SIDES = np.array([[-1], [1]], np.float32)


class Differences(NamedTuple):
    """For F features, the second group's mean less the first's.

    Attributes:
        by_stratum: (F, 2) the lowest and the highest difference within a stratum, among those that
            are clearly not zero. NaN if there is none.
    """

    estimate: Array
    low: Array
    high: Array
    by_stratum: Array


class _Noise(NamedTuple):
    """Of (F, parts) independent means: the variance, the third cumulant, the degrees of freedom,
    and the share of the mean that one unit has."""

    variance: Array
    skew: Array
    freedom: Array
    unit_share: Array


def compare_means(
    values: Array, known: Array, study: Study, is_rate: Array, candidates: Array
) -> Differences:
    """For (F, N) values.

    Args:
        is_rate: (F,) whether they are 0 and 1, even if only one of those came up.
        candidates: (F,) how many levels or entries each was chosen from, by Bonferroni's rule.
    """
    masses = study.masses(known, values.dtype)
    counted = masses > 0
    values, unit = in_safe_units(values, counted.any(axis=1))
    is_rate = is_rate | (np.isin(values * unit, (0, 1)).all(axis=1) & values.any(axis=1))
    # About one of the values, so that an offset costs no digits.
    origin = values[np.arange(len(values)), counted[:, 0].argmax(axis=1), None]
    values = (values - origin * ~is_rate[:, None])[:, None]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        masses = ratio(masses, masses.sum(axis=2, keepdims=True))
        means = (masses * values).sum(axis=2)
        estimate = np.where(counted.any(axis=2).all(axis=1), means[:, 1] - means[:, 0], np.nan)
        noise, by_stratum = _noise(values, masses, means, study)
        growth = _growth_of_numbers(values, counted, means, noise)
        of_rates = _growth_of_rates(values * unit[..., None], masses, study) / unit[..., None]
        growth = np.where(is_rate[:, None, None], of_rates, growth)

        variance = noise.variance[:, None]
        shares = ratio(noise.variance, variance.sum(axis=2))
        freedom = np.where(
            shares.any(axis=1),
            1 / ratio(shares**2, noise.freedom).sum(axis=1),
            noise.freedom.sum(1),
        )
        chance = 1 - (1 - CONFIDENCE) / 2 / candidates[:, None, None]
        drift = ndtri(chance) ** 2 * growth / 2
        reach = (
            drift
            + (stdtrit(freedom.clip(1)[:, None, None], chance) ** 2 * variance + drift**2) ** 0.5
        )
        # The first group's mean is subtracted, so its lower end makes the difference's upper one.
        reach = np.concatenate([reach[:, ::-1, :1], reach[..., 1:]], axis=2)
        # Values that are all equal show nothing of how far off an unseen one could lie.
        below, above = np.where(reach.any(axis=(1, 2)), np.linalg.norm(reach, axis=2).T, np.nan)
        limits = (end * unit[:, 0] for end in (estimate, estimate - below, estimate + above))
        most = np.where(is_rate, 1, np.inf)
        estimate, low, high = (np.clip(end, -most, most) for end in limits)
        return Differences(estimate, low, high, by_stratum * unit)


def _growth_of_numbers(values: Array, counted: Array, means: Array, noise: _Noise) -> Array:
    """(F, sides, parts) how fast each part's variance grows as its mean moves down, and up.

    A skewness is only an estimate, so it may lengthen a side but not shorten one.
    """
    tails = (_SIDES * ratio(noise.skew, noise.variance * noise.unit_share)[:, None]).clip(0)
    # A small sample may have missed the tail that a larger one shows.
    larger = noise.unit_share[:, :2].argmin(axis=1)
    tails[..., :2] = np.maximum(tails[..., :2], tails[np.arange(len(tails)), :, larger, None])
    # A part with no noise at all has no tail, so the range shows where its unseen units may lie.
    least = np.where(counted, values, np.inf).min(axis=2)
    most = np.where(counted, values, -np.inf).max(axis=2)
    ends = np.stack([least.min(axis=1), most.max(axis=1)], axis=1)
    unseen = abs(ends[..., None] - means[:, None]) * (least == most)[:, None]
    of_pairs = np.ptp(ends, axis=1) * (noise.variance[:, 2] < _ROUNDING**2)
    unseen = np.concatenate([unseen, np.tile(of_pairs[:, None, None], (1, 2, 1))], axis=2)
    return np.where(unseen > 0, unseen, _MORE_SKEW * tails) * noise.unit_share[:, None]


def _growth_of_rates(values: Array, masses: Array, study: Study) -> Array:
    """The same for rates, whose variance follows from the rate itself.

    Under a design the next event may fall in the heaviest unit, as Fay and Feuer (1997) allow for.
    """
    weights = masses if study.unit is None else within(study.unit, masses)
    rates = (masses * values).sum(axis=2, keepdims=True)
    if study.stratum is not None:
        rates = ratio(within(study.stratum, masses * values), within(study.stratum, masses))
    slopes = _SIDES[..., None] * (weights * (1 - 2 * rates))[:, None]
    growth = slopes.max(axis=3, where=masses[:, None] > 0, initial=-1)
    is_free = study.unit is None and study.stratum is None and study.weights is None
    return np.pad(growth if is_free else growth.clip(0), [(0, 0), (0, 0), (0, 1)])


def _noise(values: Array, masses: Array, means: Array, study: Study) -> tuple[_Noise, Array]:
    """Of three parts: each group within its strata, and the strata too small to show their noise.

    Those have one unit on a side, as pairs do, and are compared with each other instead.
    """

    def in_strata(by_row: Array) -> Array:
        if study.stratum is None:
            return by_row.sum(axis=-1, keepdims=True)
        return within(study.stratum, by_row)

    def in_units(by_row: Array) -> Array:
        return by_row if study.unit is None else within(study.unit, by_row)

    mix = in_strata(masses)
    centres, weights = ratio(in_strata(masses * values), mix), in_units(masses)
    leverages = ratio(weights, mix)
    concentration = in_strata(ratio(masses, mix) * leverages)
    terms = in_units(masses * (values - centres))
    if study.stratum is None:
        own = _moments(terms, masses, weights, leverages, concentration)
        # One unit cannot show its own noise.
        own = own._replace(variance=np.where(concentration[..., 0] < 0.999, own.variance, np.nan))
        return _Noise(*(np.pad(part, [(0, 0), (0, 1)]) for part in own)), means * np.nan

    small = (concentration > 0.999).any(axis=1, keepdims=True)
    own = _moments(terms, masses * ~small, weights, leverages, concentration)
    gaps, mix, first = centres[:, 1:] - centres[:, :1], mix[:, :1], masses[:, :1]
    terms = mix * (gaps - (means[:, 1] - means[:, 0])[:, None, None])
    between = _moments(terms, first * small, mix, mix, (first * mix).sum(axis=2, keepdims=True))
    alone = (mix > 0.999).any(axis=2) & (small & (first > 0)).any(axis=2)
    between = between._replace(variance=np.where(alone, np.nan, between.variance))

    # The test of a stratum's own difference is rough, so it takes a z-score of about four.
    spread = (masses * (values - centres) ** 2).sum(axis=2, keepdims=True)
    clear = gaps**2 > 14 * (spread * concentration).sum(axis=1, keepdims=True)
    clear &= ~small & (first > 0)
    extremes = [np.where(clear, sign * gaps, -np.inf).max(axis=2) * sign for sign in (-1, 1)]
    by_stratum = np.where(clear.any(axis=2), np.concatenate(extremes, axis=1), np.nan)
    return _Noise(
        *(np.concatenate(both, axis=1) for both in zip(own, between, strict=True))
    ), by_stratum


def _moments(
    terms: Array,
    masses: Array,
    weights: Array,
    leverages: Array,
    concentration: Array,
) -> _Noise:
    """Sums over units, from their terms and weights as repeated in each of their rows.

    Args:
        leverages: Each unit's share of the rows that it is centred with.
        concentration: The sum of those shares' squares.
    """
    once, kept = ratio(masses, weights), (1 - 2 * leverages + concentration).clip(1e-3)
    squares, unit_share = once * terms**2 / kept, (once * weights**2).sum(axis=2)
    freedom = ratio(unit_share**2, (once * weights**4 / (1 - leverages).clip(1e-3)).sum(axis=2))
    return _Noise(squares.sum(axis=2), (squares * terms).sum(axis=2), freedom, unit_share)
