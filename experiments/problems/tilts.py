"""Changes that only draw y's rows with other odds, as a biased sampler or a new audience does."""

import numpy as np
from scipy.special import ndtr

from experiments.problems.draw import Draw, Samples, standardised


def _tilted(draw: Draw, log_odds: np.ndarray, strength: float) -> Samples | None:
    if np.ptp(log_odds) == 0:
        return None
    log_odds = strength * draw.dose * standardised(log_odds * 1.0).clip(-4, 4)[draw.n :]
    chosen = np.argsort(log_odds + draw.rng.gumbel(size=len(log_odds)))[-draw.m :]
    return draw.values[: draw.n], draw.values[draw.n :][draw.rng.permutation(chosen)]


def _scores(draw: Draw, count: int) -> np.ndarray:
    return draw.scores[:, draw.columns(count)].T


def _growth(draw: Draw) -> float:
    """A change in many columns at once needs about this much more to be found."""
    return (draw.dim / 15) ** 0.2


def by_one_column(draw: Draw) -> Samples | None:
    return _tilted(draw, _scores(draw, 1)[0], 1.5)


def by_a_hidden_column(draw: Draw) -> Samples | None:
    if not draw.population.is_table:
        return None
    (column,) = draw.columns(1)
    pair = _tilted(draw, draw.scores[:, column], 2.2)
    shown = np.arange(draw.dim) != column
    return pair and (np.where(shown, pair[0], 0), np.where(shown, pair[1], 0))


def by_all_columns(draw: Draw) -> Samples | None:
    return _tilted(draw, draw.scores @ draw.rng.normal(size=draw.dim), 1.4 * _growth(draw))


def by_a_product(draw: Draw) -> Samples | None:
    return _tilted(draw, _scores(draw, 2).prod(axis=0), 1.8) if draw.dim > 1 else None


def by_three_columns(draw: Draw) -> Samples | None:
    """Their product, or one column times another's square."""
    scores = _scores(draw, int(draw.rng.integers(2, 4)))
    factors = [*scores, scores[0], scores[0]]
    log_odds = factors[1] * standardised(factors[0] * factors[2])
    return _tilted(draw, log_odds, 2.6) if len(scores) > 1 and draw.dim <= 64 else None


def by_a_box(draw: Draw) -> Samples | None:
    inside = np.ones(len(draw.values), bool)
    for scores in _scores(draw, 3):
        scores = draw.rng.choice([-1, 1]) * scores
        narrower = inside & (scores >= np.quantile(scores[inside], draw.rng.uniform(0.4, 0.7)))
        inside = narrower if narrower.mean() > 0.02 else inside
    return _tilted(draw, inside * 1.0, 1.5)


def by_waves(draw: Draw) -> Samples | None:
    scores, rng = _scores(draw, 4).T, draw.rng
    phases = 0.7 * scores @ rng.normal(size=(scores.shape[1], 6)) + rng.uniform(0, 7, 6)
    return _tilted(draw, np.cos(phases) @ rng.normal(size=6), 2)


def by_ripples(draw: Draw) -> Samples | None:
    """Along the ranks of one column, or in a checkerboard of two."""
    if not len(draw.measured):
        return None
    rng, count = draw.rng, int(draw.rng.integers(1, 3)) if draw.dim <= 32 else 1
    ranks = ndtr(draw.scores[:, draw.columns(count, draw.measured)])
    cycles, phases = rng.uniform(0.7, 3.3), rng.random(ranks.shape[1])
    ripples = np.cos(2 * np.pi * (cycles * ranks + phases)).prod(axis=1)
    return _tilted(draw, ripples, 1.3 + 0.5 * count)


def by_cluster(draw: Draw) -> Samples | None:
    """The rows nearest to one of a few others, as when a class changes its share."""
    distances = [draw.squared_distances(row) for row in range(draw.rng.integers(3, 20))]
    return _tilted(draw, (np.argmin(distances, axis=0) == 0) * 1.0, 1.6)


def by_bumps(draw: Draw) -> Samples | None:
    share, log_odds = np.exp(draw.rng.uniform(np.log(0.02), np.log(0.3))), 0
    for row in range(draw.rng.integers(1, 2 + 0.5 / share)):
        distances = draw.squared_distances(row)
        width = np.quantile(distances, share) - np.quantile(distances, share / 10) + 1e-9
        nearness = np.exp(-(distances - np.quantile(distances, share / 10)).clip(0) / width)
        log_odds = log_odds + draw.rng.choice([-1, 1]) * nearness
    return _tilted(draw, np.asarray(log_odds), 1.8)


TILTS = [
    by_one_column, by_a_hidden_column, by_all_columns, by_a_product, by_three_columns, by_a_box,
    by_waves, by_ripples, by_cluster, by_bumps,
]  # fmt: skip
