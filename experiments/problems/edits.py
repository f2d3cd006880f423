"""Changes to y's values, as a treatment, a faulty pipeline or an imperfect generator makes."""

from collections.abc import Callable
from functools import wraps

import numpy as np
from scipy.special import ndtr, ndtri

from experiments.problems.draw import Draw, Samples

EDITS: list[Callable[[Draw], Samples | None]] = []


def _edit(suits: Callable[[Draw], object], times: int = 1) -> Callable:
    """List a function that changes x and y in place, for the draws that it suits.

    Args:
        times: How often to list it. The classical changes are commoner than the others.
    """

    def register(change: Callable[[Draw, np.ndarray, np.ndarray], None]) -> Callable:
        @wraps(change)
        def changed(draw: Draw) -> Samples | None:
            if not suits(draw):
                return None
            x, y = draw.samples()
            change(draw, x, y)
            return x, y

        EDITS.extend([changed] * times)
        return changed

    return register


def _measured(draw: Draw) -> bool:
    return len(draw.measured) > 0


def _joint(draw: Draw) -> bool:
    """Only columns that depend on each other can lose a relation."""
    independent = draw.population.name in ("gaussian", "uniform", "laplace")
    return len(draw.varying) > 1 and not independent


def _smooth(draw: Draw) -> bool:
    return draw.population.smooth


def _faint(draw: Draw, strength: float) -> float:
    """A share of rows to heap up. Among smooth values, a handful are plain at any size."""
    return strength * draw.dose * (min(1.5 * draw.dose, 1) if draw.population.smooth else 1)


def raise_column(draw: Draw, y: np.ndarray, column: int, steps: np.ndarray | float) -> None:
    """Move a column up in normal scores, on to values that it already has."""
    known = np.sort(draw.values[~np.isnan(draw.values[:, column]), column])
    ranks = sum(np.searchsorted(known, y[:, column], side) for side in ("left", "right"))
    moved = ndtr(ndtri((ranks + 1) / (2 * len(known) + 2)) + steps)
    raised = known[(moved * len(known)).astype(int).clip(0, len(known) - 1)]
    y[:, column] = np.where(np.isnan(y[:, column]) | (steps == 0), y[:, column], raised)


def _in_some_columns(draw: Draw) -> tuple[np.ndarray, int]:
    """A mask of one column, all of them, or any number between, and that number."""
    count = round(draw.dim ** draw.rng.uniform(-0.2, 1.3))
    count = min(max(count, 1), draw.dim)
    return draw.rng.permutation(draw.dim) < count, count


def _direction(draw: Draw) -> np.ndarray:
    direction = draw.rng.normal(size=draw.dim)
    return direction / np.linalg.norm(direction)


def _strain(draw: Draw) -> float:
    """A random sign, times a factor that grows with the dimension."""
    return draw.rng.choice([-1, 1]) * draw.dose * (1 + draw.dim / 4) ** 0.2


@_edit(_measured)
def column_rises(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    step = (0.9 if draw.population.is_table else 1.3) * draw.dose * draw.rng.choice([-1, 1])
    raise_column(draw, y, draw.columns(1, draw.measured)[0], step)


@_edit(lambda draw: _measured(draw) and 1 < draw.dim <= 64)
def subgroup_rises(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    (column,), start = draw.columns(1, draw.measured), draw.rng.choice([0, 0.8, 0.8, 0.4])
    (group,) = draw.columns(1, np.setdiff1d(range(draw.dim), column))
    scores = draw.scores[draw.n : draw.n + draw.m, group] + 1e-3 * draw.rng.normal(size=draw.m)
    low, high = np.quantile(scores, [start, min(start + 0.2, 1)])
    raise_column(draw, y, column, 2.8 * draw.dose * ((low <= scores) & (scores <= high)))


@_edit(_joint)
def bad_join(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    rows = draw.some_rows(1.1 * draw.dose)
    columns = draw.columns(min(int(draw.rng.integers(1, 4)), draw.dim - 1))
    y[np.ix_(rows, columns)] = y[np.ix_(draw.rng.permutation(rows), columns)]


@_edit(lambda draw: _joint(draw) and draw.dim <= 256)
def rows_from_a_copula(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    rows, scores = draw.some_rows(0.45 * draw.dose), draw.scores
    drawn = draw.rng.normal(size=(len(rows), len(scores))) @ scores / len(scores) ** 0.5
    places = (ndtr(drawn) * len(scores)).astype(int).clip(0, len(scores) - 1)
    ordered = np.take_along_axis(draw.values, np.argsort(scores, axis=0), axis=0)
    y[rows] = np.take_along_axis(ordered, places, axis=0)


@_edit(lambda draw: draw.population.is_table and len(draw.varying) > 1)
def gaps_follow_a_column(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    (column, cause), share = draw.columns(2), draw.rng.uniform(0.08, 0.3)
    risk = 4.5 * draw.dose * draw.scores[draw.n : draw.n + draw.m, cause]
    x[: round(share * draw.n), column] = np.nan
    y[np.argsort(-risk - draw.rng.gumbel(size=draw.m))[: round(share * draw.m)], column] = np.nan


@_edit(lambda draw: _measured(draw) and draw.dim <= 64)
def rounded(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    (column,), rows = draw.columns(1, draw.measured), draw.some_rows(_faint(draw, 0.6))
    step = 10 ** np.floor(np.log10(draw.spread[column]))
    y[rows, column] = (y[rows, column] / step).round() * step


@_edit(_measured)
def capped_or_defaulted(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    (column,), share = draw.columns(1, draw.measured), min(_faint(draw, 0.4), 0.9)
    if draw.rng.random() < 0.5:
        y[:, column] = y[:, column].clip(max=np.nanquantile(draw.values[:, column], 1 - share))
    else:
        y[draw.some_rows(share), column] = draw.centre[column]


@_edit(_measured)
def wrong_units(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    rows = draw.some_rows(0.4 * draw.dose)
    y[rows, draw.columns(1, draw.measured)] *= draw.rng.choice([0.1, 0.5, 2, 10])


@_edit(lambda draw: len(draw.measured) > 1 and _joint(draw) and draw.dim <= 64)
def swapped_columns(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    rows, columns = draw.some_rows(0.4 * draw.dose), draw.columns(2, draw.measured)
    y[np.ix_(rows, columns)] = y[np.ix_(rows, columns[::-1])]


@_edit(_smooth, times=4)
def shift(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    columns, count = _in_some_columns(draw)
    y += _strain(draw) * draw.spread * columns * draw.rng.choice([-1, 1], draw.dim) / count**0.42


@_edit(lambda draw: _smooth(draw) and draw.dim > 1, times=2)
def shift_along_the_data(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    """As far in each principal direction as the rows spread in it."""
    rows = draw.points.clip(-4, 4)
    direction = draw.rng.normal(size=len(rows)) @ (rows - rows.mean(axis=0)) / len(rows) ** 0.5
    y += _strain(draw) * draw.spread * direction / draw.dim**0.42


@_edit(_smooth, times=2)
def rescale(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    columns, count = _in_some_columns(draw)
    y[:] = draw.centre + (y - draw.centre) * np.exp(0.8 * _strain(draw) * columns / count**0.55)


@_edit(lambda draw: _smooth(draw) and draw.dim > 1, times=2)
def stretch(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    """Along one direction that is no column."""
    direction = _direction(draw)
    along = (y - draw.centre) / draw.spread @ direction
    y += np.expm1(abs(_strain(draw))) * np.outer(along, direction) * draw.spread


@_edit(lambda draw: _smooth(draw) and draw.dim > 1)
def correlate(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    """Some columns share one more factor, and keep about their spread."""
    columns = draw.columns(max(_in_some_columns(draw)[1], 2))
    shared = min(2.6 * draw.dose / (len(columns) - 1) ** 0.7 * draw.dim**0.05, 0.9)
    factor = draw.rng.normal(size=(draw.m, 1)) * draw.spread[columns] * shared**0.5
    centre = draw.centre[columns]
    y[:, columns] = centre + (1 - shared) ** 0.5 * (y[:, columns] - centre) + factor


@_edit(_smooth)
def noise(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    size = (0.35 if _joint(draw) else 1.2) * draw.dose**0.5 / draw.dim**0.25
    y += size * draw.spread * draw.rng.normal(size=y.shape)


@_edit(_smooth)
def heavier_tails(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    size = 0.75 * draw.dose**0.5 / draw.dim**0.4
    factors = np.exp(size * draw.rng.normal(size=(draw.m, 1)) - size**2)
    y[:] = draw.centre + (y - draw.centre) * factors


@_edit(_smooth)
def outliers(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    rows, distance = draw.some_rows(0.4 * draw.dose), draw.rng.uniform(2.5, 5) * draw.dim**0.1
    y[rows] += distance * draw.spread * _direction(draw)


@_edit(_smooth)
def new_clump(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    """Some rows gather between two others, as a rare cell type or a collapsed mode does."""
    rows, centre = draw.some_rows(0.25 * draw.dose), draw.values[-2:].mean(axis=0)
    y[rows] = centre + draw.rng.uniform(0.02, 0.4) * (y[rows] - draw.centre) * min(draw.dim / 8, 1)


@_edit(lambda draw: _smooth(draw) and draw.population.name == "mixture", times=8)
def modes_change_shape(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    """Around some of the modes, the rows spread or shear."""
    centres = draw.values[-24:]
    for _ in range(8):  # Mean shift takes these rows to the modes.
        distances = np.array(
            [np.sum(((draw.values[:1000] - c) / draw.spread) ** 2, 1) for c in centres]
        )
        near = distances <= np.quantile(distances, 0.08, axis=1, keepdims=True)
        centres = near @ draw.values[:1000] / near.sum(axis=1, keepdims=True)
    nearest = np.argmin([np.sum(((y - c) / draw.spread) ** 2, axis=1) for c in centres], axis=0)
    centres, share = centres[nearest], draw.rng.uniform(0.2, 1)
    changed = (centres / draw.spread @ _direction(draw))[:, None]
    changed = changed >= np.quantile(changed, 1 - share)
    moves = (y - centres) / draw.spread
    moves = np.roll(moves, draw.rng.integers(2), axis=1) * draw.spread
    y += changed * 1.6 * draw.dose * moves / (share * draw.dim) ** 0.5


@_edit(lambda draw: not draw.population.smooth and not draw.population.is_table and draw.dim > 8)
def slid(draw: Draw, x: np.ndarray, y: np.ndarray) -> None:
    """Some rows have their values one column along, as a moved image has."""
    rows = draw.some_rows(0.8 * draw.dose)
    y[rows] = np.roll(y[rows], 1, axis=1)
