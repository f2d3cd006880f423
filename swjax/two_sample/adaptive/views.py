"""The views: pure functions from some rows to slices, one value a row.

No view sees the labels, so any of them keeps the test exact. Each costs the others some power,
and each is here for a kind of difference that the others miss.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.labels import take
from swjax.numerics import matmul, namespace
from swjax.two_sample.adaptive.geometry import (
    BALANCED,
    BALLS,
    RAW,
    WITHIN,
    Coordinates,
    Geometry,
    nearness,
)
from swjax.two_sample.adaptive.heaps import Heaps
from swjax.two_sample.adaptive.relations import Relations, band, misfit, wave
from swjax.two_sample.adaptive.shapes import LINE_WEIGHTS, shapes


class Known(NamedTuple):
    """What was learned from the whole pool."""

    geometry: Geometry
    relations: Relations
    heaps: Heaps


class Rows(NamedTuple):
    """Some rows, along the last axis.

    Attributes:
        scores, standard: The screened columns' normal scores, and those with variance 1.
        residuals: What the other columns leave of each in the core, in robust deviations.
        heaped: How round, and then how often repeated, the values of some columns are.
    """

    known: Known
    place: Coordinates
    scores: jax.Array
    standard: jax.Array
    residuals: jax.Array
    heaped: jax.Array


class View(NamedTuple):
    """Slices, and how to weigh them.

    Attributes:
        name: What users see. Views of one name share a p-value.
        slices: Makes the (slices, rows) values, whose means the test compares.
        few, many: The weights of a large change in a few slices, and of small ones in many.
        prior: The slices' weights, which sum to 1 if the pool gives the view its usual credit.
            By default they are equal.
        total: Whether "many" adds the gaps in their own units, and not as z-scores.
        shaped: Whether to compare the slices' whole ``shapes``. They must have variance 1.
        phrase, columns: What a report calls a slice, and the (k, slices) screened columns that
            fill the phrase's places.
    """

    name: str
    slices: Callable[[Rows], jax.Array]
    few: float = 0
    many: float = 0
    prior: Callable[[Known], Any] | None = None
    total: bool = False
    shaped: bool = False
    phrase: str = ""
    columns: Callable[[Known], Any] | None = None


def location(rows: Rows, system: int) -> jax.Array:
    """A shift: in the user's units, or among mixed units or along a direction of small variance."""
    return rows.place.directions[system]


def radii(rows: Rows) -> jax.Array:
    """Scale, tails and noise level."""
    return rows.place.radii


def main_axis(rows: Rows) -> jax.Array:
    """An added component or changed class shares, which stretch the pool along its main axis."""
    return rows.place.main_axes[BALANCED, None]


def main_variances(rows: Rows) -> jax.Array:
    """A direction in which one sample is much wider, which becomes the main axis of the pool."""
    return rows.place.main_axes**2


def pairs(rows: Rows) -> jax.Array:
    """A changed correlation, by the score for it in a bivariate normal law."""
    columns, rho, _ = rows.known.relations.pairs
    first, second = (take(rows.standard, column) for column in columns)
    return (first - rho[:, None] * second) * (second - rho[:, None] * first)


def triples(rows: Rows) -> jax.Array:
    """A relation that depends on a third column, or a spread or a bend that depends on another."""
    columns, opposite, _ = rows.known.relations.triples
    a, b, c = (take(rows.standard, column).clip(-3, 3) for column in columns)
    bc, ac, ab = opposite[..., None]
    return a * b * c - bc * a - ac * b - ab * c


def patterns(rows: Rows) -> jax.Array:
    """A relation on a finer scale, such as a cycle or a checkerboard."""
    columns, (numbers, centres), _ = rows.known.relations.patterns
    return (wave(take(rows.scores, columns), numbers[..., None]) - centres[..., None]).prod(axis=0)


def residuals(rows: Rows) -> jax.Array:
    """A column that moved while those that predict it did not."""
    return rows.residuals.clip(-2.5, 2.5)


def looseness(rows: Rows) -> jax.Array:
    """A relation that has become looser or tighter, as in synthetic data."""
    return namespace(rows.residuals).log(rows.residuals**2 + 0.1)


def overall_looseness(rows: Rows) -> jax.Array:
    return matmul(rows.known.relations.residuals.prior[None], looseness(rows))


def misfits(rows: Rows) -> jax.Array:
    """A few rows that break a relation, as after a bad join."""
    return misfit(rows.residuals)


def subgroups(rows: Rows) -> jax.Array:
    """A column that moved only within a band of another."""
    (target, group), knots, _ = rows.known.relations.subgroups
    return take(residuals(rows), target) * band(take(rows.scores, group), knots[:, None])


def balls(rows: Rows, kind: str) -> jax.Array:
    """Modes and local structure, as a bump over the rows nearest to each anchor."""
    return nearness(rows.known.geometry, rows.place.balanced, BALLS[kind])


def _related(kind: str, phrase: str) -> dict[str, Any]:
    return {
        "prior": lambda known: getattr(known.relations, kind).prior,
        "columns": lambda known: getattr(known.relations, kind).columns,
        "phrase": phrase,
    }


def _local(kind: str) -> dict[str, Any]:
    return {
        "slices": partial(balls, kind=kind),
        "prior": lambda known: known.geometry.ball_prior[BALLS[kind]],
    }


def _heaped(half: int, phrase: str) -> dict[str, Any]:
    def own(both: Any) -> Any:
        return both.reshape(2, -1, *both.shape[1:])[half]

    return {
        "slices": lambda rows: own(rows.heaped),
        "prior": lambda known: own(known.heaps.prior),
        "columns": lambda known: own(known.heaps.columns)[None],
        "phrase": phrase,
    }


# Views whose prior follows the pool's structure can weigh much, since few data give them all of it.
JOINT = (
    View("location", partial(location, system=RAW), many=14, total=True),
    View("location", partial(location, system=WITHIN), many=16, total=True),
    View("spread", radii, few=6, shaped=True),
    View("main axis", main_axis, few=0.5, shaped=True),
    View("covariance", main_variances, few=3.5),
    View("covariance", pairs, few=5, many=1, **_related("pairs", "the pair {all}")),
    View("neighbourhoods", few=1, many=0.5, **_local("small")),
    View("neighbourhoods", few=0.2, many=0.8, **_local("large")),
    View("neighbourhoods", few=3, **_local("clumps")),
    View("interactions", triples, few=5, **_related("triples", "{all} together")),
    View("interactions", patterns, few=14, many=3, **_related("patterns", "a pattern in {all}")),
    View("residuals", residuals, few=0.6, **_related("residuals", "{}, given the other columns")),
    View(
        "residuals",
        looseness,
        few=2,
        many=8,
        **_related("residuals", "{}, given the other columns"),
    ),
    View(
        "residuals",
        overall_looseness,
        few=12,
        prior=lambda known: known.relations.residuals.prior.sum()[None],
    ),
    View("residuals", misfits, few=16, **_related("misfits", "{}, given the other columns")),
    View("subgroups", subgroups, few=3, **_related("subgroups", "{}, at some values of {}")),
    View("heaping", few=8, **_heaped(0, "round values of {}")),
    View("heaping", few=2, **_heaped(1, "repeated values of {}")),
)
NAMED = tuple(index for index, view in enumerate(JOINT) if view.phrase)
"""The views whose slices a report can name."""
# Every column has its shapes compared: the features', and those of each of the user's views.
FEATURE_WEIGHTS, OWN_WEIGHTS = (11, 3.3), (15, 8)
NAMES = tuple(dict.fromkeys(["location", "features", *(view.name for view in JOINT)]))


def all_slices(rows: Rows) -> jax.Array:
    """The slices of all the joint views, one after another."""
    each = (shapes(view.slices(rows)) if view.shaped else view.slices(rows) for view in JOINT)
    return jnp.concatenate([slices.reshape(-1, slices.shape[-1]) for slices in each])


def membership(rows: Rows) -> np.ndarray:
    """For each of ``all_slices``, its view's place in ``JOINT``. ``rows`` need only have shapes."""
    each = jax.eval_shape(lambda rows: [view.slices(rows) for view in JOINT], rows)
    repeats = [len(LINE_WEIGHTS) if view.shaped else 1 for view in JOINT]
    return np.repeat(np.arange(len(JOINT)), np.multiply(repeats, list(map(len, each))))


def all_priors(known: Known, members: np.ndarray) -> jax.Array:
    """The weights of ``all_slices`` within their views."""
    parts = []
    for view, count in zip(JOINT, np.bincount(members), strict=True):
        weights = LINE_WEIGHTS if view.shaped else np.ones(1)
        even = np.repeat(weights, count // len(weights)) * len(weights) / count
        parts.append(view.prior(known) if view.prior else even)
    return jnp.concatenate(parts, dtype=known.geometry.anchors.dtype)


def names_of_views(own: tuple[str, ...]) -> list[str]:
    """A name for each view, in the order in which their evidence is stacked."""
    return [*(view.name for view in JOINT), "features", *own]


def weights_of_views(own: tuple[str, ...]) -> np.ndarray:
    """(2, views) the weights of "few" and of "many"."""
    joint = ((view.few, view.many) for view in JOINT)
    return np.array([*joint, FEATURE_WEIGHTS, *[OWN_WEIGHTS] * len(own)], np.float32).T
