"""The views: pure functions from the pooled sample's geometry to (slices, N) values.

No view sees the labels, so any of them keeps the test exact. Each costs the others some power,
and each is here for a kind of difference that the others miss.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.distances import sort_with_order
from swjax.two_sample.adaptive.geometry import MOST_ANCHORS, Geometry, lengths, pull_in
from swjax.two_sample.adaptive.ranks import normal_scores

_LOCAL = "neighbourhoods"


class View(NamedTuple):
    """Slices, and how to weigh them.

    Attributes:
        name: What users see. Views of one name share a p-value.
        slices: The function that makes them.
        compare: Set the samples against each other by their "means" on a slice, or by the
            "transport" cost W_2^2.
        pooling: Add the slices' statistics in their own units ("total"), or standardise them
            first and then add them ("many") or favour the largest ("few").
        weight: The view's share of the level, relative to the others.
    """

    name: str
    slices: Callable[[Geometry], jax.Array]
    compare: Literal["means", "transport"]
    pooling: Literal["total", "many", "few"]
    weight: float


def location(geometry: Geometry) -> jax.Array:
    """A shift in the user's units. Pulling rows in costs little, and tames heavy tails."""
    return pull_in(geometry.raw, 1)


def whitened_location(geometry: Geometry) -> jax.Array:
    """A shift among mixed units, or along a direction of small variance."""
    return pull_in(geometry.whitened, 1)


def features(geometry: Geometry) -> jax.Array:
    """Any change in single features."""
    return geometry.scores


def radii(geometry: Geometry) -> jax.Array:
    """Scale, tails and noise level."""
    # The cap keeps a fill value's square finite; whitened rows are pulled in already.
    capped = (pull_in(c, 1e6) for c in (geometry.raw, geometry.balanced))
    return jnp.stack([lengths(c) for c in (*capped, geometry.whitened)])


def main_axis(geometry: Geometry) -> jax.Array:
    """An added component or changed class shares, which stretch the pool along its main axis."""
    return geometry.balanced_axes[:1]


def main_variances(geometry: Geometry) -> jax.Array:
    """A direction in which one sample is much wider, which becomes the main axis of the pool."""
    return jnp.stack([geometry.raw_axes[0], geometry.balanced_axes[0]]) ** 2


def products(geometry: Geometry) -> jax.Array:
    """Changes of correlation, as all second moments of the leading components."""
    components = pull_in(geometry.whitened[:20], 1)
    first, second = np.triu_indices(len(components))
    # An off-diagonal moment stands twice in the covariance matrix.
    counts = np.where(first == second, 1, 2).astype(components.dtype)
    return np.sqrt(counts)[:, None] * components[first] * components[second]


def neighbourhoods(geometry: Geometry, size: int) -> jax.Array:
    """Modes and local structure, as a bump over the ``size`` rows nearest to each anchor."""
    # The anchors are capped, so in a large sample the bumps widen until they still cover it.
    reach = size * max(1, geometry.raw.shape[1] / (2 * MOST_ANCHORS))
    return jnp.maximum(0, 1 - geometry.neighbour_ranks / reach)


PER_FEATURE = View("features", features, "transport", "few", 0.07)
# Location weighs most: a shift is the commonest difference, and simple tests find it well.
BUILT_IN = (
    View("location", location, "means", "total", 0.2),
    View("location", whitened_location, "means", "total", 0.31),
    PER_FEATURE,
    View("features", features, "transport", "many", 0.06),
    View("spread", radii, "transport", "few", 0.06),
    View("main axis", main_axis, "transport", "few", 0.04),
    View("covariance", main_variances, "means", "few", 0.06),
    View("covariance", products, "means", "total", 0.02),
    View(_LOCAL, partial(neighbourhoods, size=8), "means", "few", 0.05),
    View(_LOCAL, partial(neighbourhoods, size=16), "means", "many", 0.05),
    View(_LOCAL, partial(neighbourhoods, size=64), "means", "many", 0.02),
)


def shares_of_level(views: list[View], geometry: Geometry) -> jax.Array:
    """The views' weights, summing to 1. Neighbourhoods gain where the data fill few dimensions,
    since only there are neighbours much closer than other rows."""
    boost = 1 + 12 / geometry.effective_dim
    weights = jnp.array([view.weight * (boost if view.name == _LOCAL else 1) for view in views])
    return weights / weights.sum()


def user_views(name: str, values: jax.Array) -> list[View]:
    """Look at a user's (N, k) values for a shift in many columns, and for any change in a few."""
    scores = normal_scores(*sort_with_order(values.T))

    def slices(_: Geometry) -> jax.Array:
        return scores

    return [
        View(name, slices, "means", "total", 0.15),
        View(name, slices, "transport", "few", 0.15),
    ]
