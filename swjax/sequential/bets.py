"""How the stake is spread over the slices. It is settled by the reference rows alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import gather, matmul
from swjax.inputs.encoding.categories import NOVELTY_MARKS
from swjax.sequential.evidence import Sums, evidence_of_slices, evidence_of_vectors
from swjax.sequential.views import FAMILIES
from swjax.two_sample.adaptive.columns import Columns
from swjax.two_sample.adaptive.mixture import (
    COLUMN_VIEWS,
    context_of,
    labels_of_views,
    weights_of_views,
)
from swjax.two_sample.adaptive.mixture import NAMES as ALL_NAMES
from swjax.two_sample.adaptive.pool import mean_over
from swjax.two_sample.adaptive.shapes import KINDS, SHARES
from swjax.two_sample.adaptive.views import JOINT, Stack
from swjax.two_sample.adaptive.views.axes import principal_axes

_JOINT = [label for family in FAMILIES for label in family.views]
_OF_COLUMNS = {f"column {kind}": kind for kind in KINDS}
_OF_COLUMNS |= {"many shifts": "shift", "many spreads": "spread"}
LABELS = [*_JOINT, *_OF_COLUMNS]
VIEWS = [(JOINT | COLUMN_VIEWS)[label] for label in LABELS]
NAMES = [name for name in ALL_NAMES if name in {view.name for view in VIEWS}]
_IS_DENSE = np.array([view.change == "dense" for view in VIEWS])
# A view of small changes in many slices bets on the main axes of its likeliest slices.
_DENSE_SLICES, _DENSE_AXES = 192, 64
_USUAL_ROWS = 400  # The adaptive weights depend on the pool's size, which is not known here.
_TEMPER = 0.5
_NOVELTY = 0.03  # the stake on levels that the reference lacked, if it has categories


class Bets(NamedTuple):
    """For S slices and V dense views. Their stakes sum to 1.

    Attributes:
        centres, gains: (S, 1) what standardises each slice.
        stakes, views: (S,) the stake on each slice alone, and its main view among ``VIEWS``.
        columns: (3, S) those that a slice is made of, and then -1 if they are fewer.
        dense_stakes, dense_views: (V,) likewise for vectors.
        places, axes: (V, L) a dense view's slices, and (V, K, L) what makes its vector of them.
    """

    centres: jax.Array
    gains: jax.Array
    stakes: jax.Array
    views: jax.Array
    columns: jax.Array
    dense_stakes: jax.Array
    dense_views: jax.Array
    places: jax.Array
    axes: jax.Array

    @classmethod
    def fit(
        cls, stack: Stack, slices: jax.Array, mask: jax.Array, columns: Columns, categories: Array
    ) -> "Bets":
        """From the reference's (slices, N) values, and the first column of each category.

        The marks of new levels are the last slices, and are 0 in the reference.
        """
        marks, dim = len(categories) * NOVELTY_MARKS, len(columns.weights)
        centres = mean_over(mask, slices)
        centred = (slices - centres) * mask
        # One more row, as far out as any, keeps a rare slice's gain within bounds.
        farthest = abs(centred).max(axis=1, keepdims=True)
        farthest = jnp.where(farthest > 1e-4, farthest, 1)
        gains = jax.lax.rsqrt(mean_over(mask, centred**2) + farthest**2 / mask.sum())

        priors, weights = _weigh_views(stack, columns)
        dense, places = jax.lax.top_k(priors[_IS_DENSE], _DENSE_SLICES)
        chosen = gather(centred * gains, places)
        axes = jax.vmap(_main_axes, (0, 0, None))(jnp.sqrt(dense), chosen, mask.sum())
        stakes = (weights * ~_IS_DENSE)[:, None] * priors
        of_marks = np.tile(np.r_[1, np.full(NOVELTY_MARKS - 1, 1 / NOVELTY_MARKS)], len(categories))
        of_marks = (_NOVELTY * of_marks / max(of_marks.sum(), 1)).astype(stakes.dtype)
        rest = 1 - of_marks.sum()

        own = jnp.concatenate(
            [np.tile(np.arange(dim), SHARES.shape[1]), jnp.repeat(categories, NOVELTY_MARKS)]
        )
        own = jnp.pad(own[None].astype(np.int32), [(0, 2), (0, 0)], constant_values=-1)
        return cls(
            centres=jnp.pad(centres, [(0, marks), (0, 0)]),
            gains=jnp.pad(gains, [(0, marks), (0, 0)], constant_values=4),
            stakes=jnp.concatenate([rest * stakes.sum(axis=0), of_marks]),
            views=jnp.pad(
                stakes.argmax(axis=0).astype(np.int32),
                (0, marks),
                constant_values=LABELS.index("column shift"),
            ),
            columns=jnp.concatenate([stack.columns, own], axis=1),
            dense_stakes=rest * weights[_IS_DENSE],
            dense_views=jnp.asarray(np.flatnonzero(_IS_DENSE), np.int32),
            places=places,
            axes=axes,
        )

    def of_features(self) -> Array:
        """(S,) which slices are of one feature alone."""
        return gather(np.array([view.name == "features" for view in VIEWS]), self.views)

    def evidence(self, sums: Sums) -> tuple[Array, Array]:
        """The (S + V,) parts of the e-value, and their views."""
        single = self.stakes * evidence_of_slices(sums.gaps, sums.variances)
        dense = self.dense_stakes * evidence_of_vectors(sums.vectors, sums.matrices)
        return jnp.concatenate([single, dense]), jnp.concatenate([self.views, self.dense_views])

    def standardise(self, slices: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(S, rows) slices on their scales, and the dense views' (V, K, rows) vectors."""
        slices = (slices - self.centres) * self.gains
        return slices, matmul(self.axes, gather(slices, self.places))


def _weigh_views(stack: Stack, columns: Columns) -> tuple[jax.Array, jax.Array]:
    """The (views, slices) priors and the adaptive test's weights for them, which each sum to 1."""
    kinds = np.array([KINDS.index(kind) for kind in _OF_COLUMNS.values()])
    # In a column of two values, every shape is a shift.
    shaped = (columns.distinct > 2) | (kinds == 0)[:, None]
    of_columns = SHARES[kinds, :, None].astype(np.float32) * (columns.weights * shaped)[:, None]
    priors = jax.scipy.linalg.block_diag(stack.priors, of_columns.reshape(len(kinds), -1))
    places = np.array([labels_of_views().index(label) for label in LABELS])
    masses = jnp.zeros(len(labels_of_views()), priors.dtype).at[places].set(priors.sum(axis=1))
    context = context_of(masses, jnp.asarray(_USUAL_ROWS, masses.dtype), columns, False)
    weights = weights_of_views(context, masses, 0)[places] ** _TEMPER
    return ratio(priors, masses[places, None]), weights / weights.sum()


def _main_axes(roots: jax.Array, slices: jax.Array, count: jax.Array) -> jax.Array:
    """(K, L) axes along which the weighted slices are uncorrelated, scaled for the usual bets."""
    variances, axes = principal_axes(roots[:, None] * slices)
    return axes[:_DENSE_AXES] * roots * jnp.sqrt(ratio(count, jnp.linalg.norm(variances)))
