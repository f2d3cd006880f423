"""The adaptive test's views, fitted once to reference rows and then applied to any others."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.sorting import normal_scores
from swjax.core.xp import sort_with_order, take_along
from swjax.sequential.scales import Quantiles, extended
from swjax.two_sample.adaptive.columns import Columns, Values
from swjax.two_sample.adaptive.pool import Pool, Rows
from swjax.two_sample.adaptive.shapes import shapes
from swjax.two_sample.adaptive.views import Stack, axes, neighbourhoods, products, residuals

# A change cannot stand out in the reference as it does in a pool, so more products are kept.
_PRODUCTS = products.FAMILY._replace(fit=partial(products.fit, breadth=8))
# Lookups compare a row with its neighbours in a pool, so they have no form for a new one.
FAMILIES = axes.FAMILY, _PRODUCTS, neighbourhoods.FAMILY, residuals.FAMILY
_FARTHEST = 50  # in spreads beyond the reference's ends


class Views(NamedTuple):
    """What makes a row's slices.

    Attributes:
        columns: Their forms are the normal scores and the balanced values.
        lines: The normal scores of the axes' lines, and then of the residuals'.
    """

    columns: Quantiles
    axes: axes.Axes
    products: products.Products
    bumps: neighbourhoods.Bumps
    residuals: residuals.Residuals
    lines: Quantiles

    @classmethod
    def fit(
        cls, values: jax.Array, forms: Values, columns: Columns, mask: jax.Array
    ) -> tuple["Views", Stack, jax.Array]:
        """From (D, N) shuffled rows and their forms. Also gives the joint slices' priors, and the
        (slices, N) values of these rows."""
        count = mask.sum(dtype=np.int32)
        ordered, order = sort_with_order(jnp.where(mask, values, jnp.inf))
        in_order = jnp.stack([take_along(own, order) for own in (forms.scores, forms.balanced)])
        rows = Rows(forms, None, mask, jnp.arange(len(mask), dtype=np.int32))
        stack, lines = Stack.fit(Pool.of(rows, columns), rows, FAMILIES)
        ordered_lines, order = sort_with_order(jnp.where(mask, lines, jnp.inf))
        ranked = normal_scores(ordered_lines, order)
        parts = [
            Quantiles.fit(ordered, in_order, count),
            *stack.states,
            Quantiles.fit(ordered_lines, take_along(ranked, order)[None], count),
        ]
        views = cls._make(parts)
        return views, stack, views._slices_of(rows, ranked)

    def scores(self, values: jax.Array) -> jax.Array:
        """The normal scores of (D, rows) values."""
        (scores, _), beyond = self.columns.interpolate(values)
        return extended(scores, beyond)

    def slices(self, values: jax.Array) -> jax.Array:
        """(slices, rows) for (D, rows) values: the joint views', then each shape of the columns."""
        (_, balanced), beyond = self.columns.interpolate(values)
        width = self.columns.forms[1, :, -1:] - self.columns.forms[1, :, :1]
        balanced += (beyond.clip(-1e9, 1e9) * width).clip(-_FARTHEST, _FARTHEST)
        forms, size = Values(self.scores(values), balanced, None, None), values.shape[1]
        # No row here is one that the residuals' models have seen.
        rows = Rows(forms, None, jnp.ones(size, bool), jnp.full(size, np.iinfo(np.int32).max))
        lines = [axes.lines(self.axes, rows), residuals.lines(self.residuals, rows)]
        (ranked,), beyond = self.lines.interpolate(jnp.concatenate(lines))
        return self._slices_of(rows, extended(ranked, beyond))

    def _slices_of(self, rows: Rows, ranked: jax.Array) -> jax.Array:
        of_axes, of_residuals = jnp.split(ranked, [len(ranked) - 2 * len(self.residuals.cuts)])
        parts = [
            *axes.slices(self.axes, rows, of_axes),
            *products.slices(self.products, rows, ranked),
            *neighbourhoods.slices(self.bumps, rows, ranked),
            *residuals.slices(self.residuals, rows, of_residuals),
            shapes(rows.values.scores),
        ]
        return jnp.concatenate([part.reshape(-1, len(rows.mask)) for part in parts])
