"""The views: pure functions from some rows' coordinates to slices, one value a row.

No view sees the labels, so any of them keeps the test exact. Each costs the others some power,
and each is here for a kind of difference that the others miss.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.two_sample.adaptive.geometry import BALANCED, RAW, WITHIN, Coordinates

_LOCAL = "neighbourhoods"


class View(NamedTuple):
    """Slices, and how to weigh them.

    Attributes:
        name: What users see. Views of one name share a p-value.
        slices: Makes the (slices, rows) values, whose means the test compares.
        pooling: Add the squared gaps between the means in their own units ("total"), or
            standardise them first and then add them ("many") or favour the largest ("few").
        weight: The view's share of the level, relative to the others.
        shaped: Whether to compare the slices' whole ``shapes``. They must have variance 1.
    """

    name: str
    slices: Callable[[Coordinates], jax.Array]
    pooling: Literal["total", "many", "few"]
    weight: float
    shaped: bool = False


def location(rows: Coordinates, system: int) -> jax.Array:
    """A shift: in the user's units, or among mixed units or along a direction of small variance."""
    return rows.directions[system]


def radii(rows: Coordinates) -> jax.Array:
    """Scale, tails and noise level."""
    return rows.radii


def main_axis(rows: Coordinates) -> jax.Array:
    """An added component or changed class shares, which stretch the pool along its main axis."""
    return rows.main_axes[BALANCED, None]


def main_variances(rows: Coordinates) -> jax.Array:
    """A direction in which one sample is much wider, which becomes the main axis of the pool."""
    return rows.main_axes**2


def products(rows: Coordinates) -> jax.Array:
    """Changes of correlation, as all second moments of the leading components."""
    components = rows.directions[BALANCED]
    first, second = np.triu_indices(min(len(components), 20))
    # An off-diagonal moment stands twice in the covariance matrix.
    counts = np.where(first == second, 1, 2).astype(components.dtype)
    return np.sqrt(counts)[:, None] * components[first] * components[second]


def neighbourhoods(rows: Coordinates, size: int) -> jax.Array:
    """Modes and local structure, as a bump over the rows nearest to each anchor."""
    # Wider bumps overlap more, so fewer of them cover the pool.
    return rows.nearness[size, : (384, 256, 96)[size]]


# Location weighs most: a shift is the commonest difference, and simple tests find it well.
JOINT = (
    View("location", partial(location, system=RAW), "total", 0.12),
    View("location", partial(location, system=WITHIN), "total", 0.48),
    View("spread", radii, "few", 0.055, shaped=True),
    View("main axis", main_axis, "few", 0.02, shaped=True),
    View("covariance", main_variances, "few", 0.075),
    View("covariance", products, "total", 0.015),
    View(_LOCAL, partial(neighbourhoods, size=0), "few", 0.085),
    View(_LOCAL, partial(neighbourhoods, size=1), "many", 0.035),
    View(_LOCAL, partial(neighbourhoods, size=2), "many", 0.015),
)
# Every column has its shapes compared: the features', and those of each of the user's views.
# These are the weights of the largest change among them, and of small ones in many.
FEATURE_WEIGHTS, OWN_WEIGHTS = (0.065, 0.035), (0.15, 0.15)
NAMES = "location", "features", "spread", "main axis", "covariance", _LOCAL

# Each shape is a cubic in a standardised slice, kept within limits. Its mean shows a change of
# location, of spread, of skew, or of the mass in a tail. The weight is how likely that change is.
_SHAPES = np.array(
    [  # the coefficients of 1, z, z² and z³; the limits; the weight
        (0, 1, 0, 0, -np.inf, np.inf, 1),
        (-1, 0, 1, 0, -np.inf, np.inf, 0.4),
        (0, -3, 0, 1, -np.inf, np.inf, 0.12),
        *[
            (0.5 - 3 * cut, 3 * side, 0, 0, 0, 1, weight)
            for cut, weight in ((0.7, 0.06), (1.4, 0.12), (2.1, 0.08))
            for side in (1, -1)
        ],
    ]
)
SHAPE_WEIGHTS = _SHAPES[:, -1]


def shapes(z: jax.Array) -> jax.Array:
    """(shapes, slices, rows) from standardised (slices, rows) values."""
    c0, c1, c2, c3, low, high, _ = _SHAPES.T[:, :, None, None].astype(z.dtype)
    return jnp.clip(c0 + z * (c1 + z * (c2 + z * c3)), low, high)


def all_slices(rows: Coordinates) -> jax.Array:
    """The slices of all the joint views, one after another."""
    each = (shapes(view.slices(rows)) if view.shaped else view.slices(rows) for view in JOINT)
    return jnp.concatenate([slices.reshape(-1, slices.shape[-1]) for slices in each])


class Membership(NamedTuple):
    """How ``all_slices`` are shared among the joint views.

    Attributes:
        weights: (views, slices), zero for the slices of other views.
        pooling: (slices, 1) that of the slice's view.
        plain: (slices,) for a shape, the slice that it is a shape of. Otherwise the slice itself.
    """

    weights: np.ndarray
    pooling: np.ndarray
    plain: np.ndarray


def membership(rows: Coordinates) -> Membership:
    """``rows`` need only have shapes."""
    owners: list[int] = []
    plain: list[int] = []
    weights = []
    for index, view in enumerate(JOINT):
        count, first = len(jax.eval_shape(view.slices, rows)), len(owners)
        for weight in SHAPE_WEIGHTS if view.shaped else [1]:
            owners += [index] * count
            weights += [weight] * count
            plain += range(first, first + count)
    pooling = np.array([JOINT[owner].pooling for owner in owners])[:, None]
    by_view = np.equal.outer(np.arange(len(JOINT)), owners) * weights
    return Membership(by_view.astype(rows.radii.dtype), pooling, np.array(plain))


def names_of_views(own: tuple[str, ...]) -> list[str]:
    """A name for each view, in the order in which their statistics are stacked."""
    return [view.name for view in JOINT] + [name for name in ("features", *own) for _ in range(2)]


def shares_of_level(own: tuple[str, ...], locality: jax.Array) -> jax.Array:
    """The views' weights, summing to 1. Neighbourhoods gain where the data fill few dimensions,
    since only there are neighbours much closer than other rows."""
    weights = np.array(
        [*(view.weight for view in JOINT), *FEATURE_WEIGHTS, *OWN_WEIGHTS * len(own)]
    )
    is_local = np.array(names_of_views(own)) == _LOCAL
    boosted = weights.astype(locality.dtype) * (1 + is_local * (20 * locality))
    return boosted / boosted.sum()
