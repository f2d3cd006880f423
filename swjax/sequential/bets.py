"""How the stake is spread over the slices. It is settled by the reference rows alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import gather, matmul
from swjax.inputs.encoding.categories import NOVELTY_MARKS
from swjax.sequential import heaping
from swjax.sequential.evidence import Sums, evidence_of_slices, evidence_of_vectors
from swjax.sequential.views import FAMILIES
from swjax.two_sample.adaptive.columns import Columns
from swjax.two_sample.adaptive.mixture import (
    COLUMN_VIEWS,
    context_of,
    labels_of_views,
    weights_of_views,
)
from swjax.two_sample.adaptive.pool import mean_over
from swjax.two_sample.adaptive.shapes import KINDS, SHARES
from swjax.two_sample.adaptive.views import JOINT, Stack
from swjax.two_sample.adaptive.views.axes import principal_axes

_JOINT = [label for family in FAMILIES for label in family.views]
_OF_COLUMNS = {f"column {kind}": kind for kind in KINDS}
_OF_COLUMNS |= {"many shifts": "shift", "many spreads": "spread"}
_FITTED = [*_JOINT, *_OF_COLUMNS]
LABELS = [*_FITTED, *dict.fromkeys(heaping.VIEWS)]
VIEWS = [(JOINT | COLUMN_VIEWS)[label] for label in LABELS]
# These views of small changes in many slices bet on the main axes of their likeliest slices. More
# of them would cost time, and stop no sooner.
_DENSE = "raw shrunk location", "ranked shrunk location", "bumps", "many shifts", "many spreads"
_IS_DENSE, _DENSE_SLICES, _DENSE_AXES = np.isin(_FITTED, _DENSE), 192, 64
_USUAL_ROWS = 400  # The adaptive weights depend on the pool's size, which is not known here.
_NOVELTY, _HEAPING = 0.03, 0.04  # the stakes on marks, where any column can have them
_MARK_GAIN = 3  # that of a mark that one row in ten has


class Marks(NamedTuple):
    """Slices that the gate makes: for each category's new levels, and then for heaping."""

    stakes: Array
    views: np.ndarray
    columns: Array

    @classmethod
    def of(cls, categories: Array, watched: Array) -> "Marks":
        """From the columns that have them, among which -1 is padding."""
        # A third each goes to whether a level is new, to a first gap, and to which level it is.
        bits = NOVELTY_MARKS - 2
        new = (categories[:, None] >= 0) * np.r_[1, 1, np.full(bits, 1 / bits)]
        heaped = (watched >= 0) / np.array([[heaping.VIEWS.count(v)] for v in heaping.VIEWS])
        stakes = [
            k * ratio(own, own.sum()).ravel() for k, own in ((_NOVELTY, new), (_HEAPING, heaped))
        ]
        labels = ["column shift"] * new.size + np.repeat(heaping.VIEWS, len(watched)).tolist()
        columns = categories.repeat(NOVELTY_MARKS), jnp.tile(watched, len(heaping.VIEWS))
        views = np.array([*map(LABELS.index, labels)], np.int32)
        return cls(jnp.concatenate(stakes), views, jnp.concatenate(columns).clip(0))


class Bets(NamedTuple):
    """For S slices and V dense views. Their stakes sum to at most 1.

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
        cls, stack: Stack, slices: jax.Array, mask: jax.Array, columns: Columns, marks: Marks
    ) -> "Bets":
        """From the reference's (slices, N) values. The marks come after those slices."""
        centres = mean_over(mask, slices)
        centred = (slices - centres) * mask
        # One more row, as far out as any, keeps a rare slice's gain within bounds.
        farthest = abs(centred).max(axis=1, keepdims=True)
        farthest = jnp.where(farthest > 1e-4, farthest, 1)
        gains = jax.lax.rsqrt(mean_over(mask, centred**2) + farthest**2 / mask.sum())

        priors, weights = _weigh_views(stack, columns)
        weights *= (1 - marks.stakes.sum()).astype(weights.dtype)
        stakes = (weights * ~_IS_DENSE)[:, None] * priors
        dense, places = jax.lax.top_k(priors[_IS_DENSE], _DENSE_SLICES)
        chosen = gather(centred * gains, places)
        own: Array = np.tile(np.arange(len(columns.weights), dtype=np.int32), SHARES.shape[1])
        own = jnp.pad(
            jnp.concatenate([own, marks.columns])[None], [(0, 2), (0, 0)], constant_values=-1
        )
        for_marks = [(0, len(marks.views)), (0, 0)]
        return cls(
            centres=jnp.pad(centres, for_marks),
            gains=jnp.pad(gains, for_marks, constant_values=_MARK_GAIN),
            stakes=jnp.concatenate([stakes.sum(axis=0), marks.stakes], dtype=stakes.dtype),
            views=jnp.concatenate([stakes.argmax(axis=0), marks.views], dtype=np.int32),
            columns=jnp.concatenate([stack.columns, own], axis=1),
            dense_stakes=weights[_IS_DENSE],
            dense_views=jnp.asarray(np.flatnonzero(_IS_DENSE), np.int32),
            places=places,
            axes=jax.vmap(_main_axes, (0, 0, None))(jnp.sqrt(dense), chosen, mask.sum()),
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
    """The fitted views' (views, slices) priors and their weights, which each sum to 1."""
    kinds = np.array([KINDS.index(kind) for kind in _OF_COLUMNS.values()])
    # In a column of two values, every shape is a shift.
    shaped = (columns.distinct > 2) | (kinds == 0)[:, None]
    of_columns = SHARES[kinds, :, None].astype(np.float32) * (columns.weights * shaped)[:, None]
    priors = jax.scipy.linalg.block_diag(stack.priors, of_columns.reshape(len(kinds), -1))
    places = np.array([labels_of_views().index(label) for label in _FITTED])
    masses = jnp.zeros(len(labels_of_views()), priors.dtype).at[places].set(priors.sum(axis=1))
    context = context_of(masses, jnp.asarray(_USUAL_ROWS, masses.dtype), columns, False)
    # The adaptive weights count on the pool to show where a change is, so here they are evened out.
    weights = jnp.sqrt(weights_of_views(context, masses, 0)[places])
    return ratio(priors, masses[places, None]), ratio(weights, weights.sum())


def _main_axes(roots: jax.Array, slices: jax.Array, count: jax.Array) -> jax.Array:
    """(K, L) axes along which the weighted slices are uncorrelated, scaled for the usual bets."""
    variances, axes = principal_axes(roots[:, None] * slices)
    return axes[:_DENSE_AXES] * roots * jnp.sqrt(ratio(count, jnp.linalg.norm(variances)))
