"""All the views in one list, and the weights with which their evidence is mixed."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.two_sample.adaptive.columns import Columns
from swjax.two_sample.adaptive.shapes import KINDS
from swjax.two_sample.adaptive.views import JOINT
from swjax.two_sample.adaptive.views.family import View
from swjax.two_sample.adaptive.weights import WEIGHTS

COLUMN_VIEWS = {
    **{f"column {kind}": View("features") for kind in KINDS},
    "crossing shift": View("features"),
    "crossing spread": View("features"),
    "many shifts": View("features", change="dense"),
    "many spreads": View("features", change="dense"),
    "scattered shifts": View("features", change="scattered"),
}
"""The views of one column at a time, for the features and for each of the user's views."""
NAMES = (
    "location", "features", "spread", "main axis", "covariance", "neighbourhoods", "interactions",
    "residuals", "subgroups", "heaping",
)  # fmt: skip
# The totals of these views' priors say how tied the values are, how well the columns predict each
# other, and how much the distances between rows vary.
_TELLING = "repeats", "looseness", "large bumps"
TERMS = "constant", "stratified", "rows", "columns", "discrete share", *_TELLING, "own prior"
"""What a view's weight may depend on."""
TOTAL = 100
"""The sum of the weights, which sets the statistic's scale and nothing else."""


def labels_of_views(own: int = 0) -> list[str]:
    """The views, in the order in which their evidence is stacked."""
    return [*JOINT, *[*COLUMN_VIEWS] * (1 + own)]


def changes_of_views(own: int) -> np.ndarray:
    """For each of those, the kind of change that it looks for."""
    return np.array([(JOINT | COLUMN_VIEWS)[label].change for label in labels_of_views(own)])


def names_of_views(own: tuple[str, ...]) -> np.ndarray:
    """For each of those, its place among ``NAMES`` and then the user's names."""
    names = [view.name for view in JOINT.values()]
    names += [name for name in ("features", *own) for _ in COLUMN_VIEWS]
    return np.array([(NAMES + own).index(name) for name in names])


def context_of(
    masses: jax.Array, count: jax.Array, columns: Columns, stratified: bool
) -> jax.Array:
    """(views, terms) values of the ``TERMS``, most of them logarithms. None comes from the labels.

    Args:
        masses: The total of each view's prior.
        count, columns: The number of rows, and the features' columns.
    """
    sizes = jnp.stack([count / 400, jnp.sum(columns.weights > 0) / 16])
    logs = jnp.log(masses + 1e-9)
    shared = jnp.concatenate(
        [
            np.array([1, stratified], masses.dtype),
            jnp.log(sizes).clip(-3, 3.5),
            jnp.sum(columns.weights * (columns.distinct <= 10), keepdims=True),
            logs[np.array([[*JOINT].index(view) for view in _TELLING])].clip(-5, 1) / 2 + 1,
        ]
    )
    return jnp.column_stack([jnp.tile(shared, (len(masses), 1)), logs.clip(-6, 6)])


def log_odds(table: ArrayLike, context: jax.Array) -> jax.Array:
    return jnp.sum(table * context, axis=-1)


def weights_of_views(context: jax.Array, masses: jax.Array, own: int) -> jax.Array:
    """Weights whose logarithms are linear in the context."""
    table = np.array([WEIGHTS[view] for view in labels_of_views(own)], context.dtype)
    odds = jnp.exp(log_odds(table, context)) * (masses > 0)
    if own:  # The user's views have no axes, so their many shifts stand for a change of location.
        labels, names = np.array(labels_of_views(own)), names_of_views(("",) * own)
        theirs = (labels == "many shifts") & (np.arange(len(labels)) >= len(labels_of_views()))
        odds += theirs * jnp.sum(odds * (names == NAMES.index("location")))
    return odds * (TOTAL / (odds.sum() + 1e-30))
