"""The views of several columns at once, and how their slices are stacked.

A view is a set of slices, each with one value a row, and a prior over them. None sees the labels,
so any of them keeps the test exact. Each costs the others some power, so each must earn its
place on the design half of the generated problems.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core.xp import gather
from swjax.two_sample.adaptive.pool import Pool, Rows
from swjax.two_sample.adaptive.views import (
    axes,
    heaping,
    lookups,
    neighbourhoods,
    products,
    residuals,
)
from swjax.two_sample.adaptive.views.family import Block, Family

FAMILIES = tuple(
    own.FAMILY for own in (axes, products, neighbourhoods, residuals, lookups, heaping)
)
JOINT = {label: view for family in FAMILIES for label, view in family.views.items()}


@jax.tree_util.register_static
class Numbers(tuple[int, ...]):
    """Integers that stay Python's when they pass through ``jit``."""


class Stack(NamedTuple):
    """The fitted families, and what is known of their S slices, one after another.

    Attributes:
        priors: (views, S) in the order of ``JOINT``.
        columns: (3, S) those that a slice is made of, and then -1 if they are fewer.
        lines: The slice that shows each one's line: itself, unless it is a shape.
        sizes: How many slices each block has.
        num_lines: How many lines each family ranks.
    """

    states: list[Any]
    priors: jax.Array
    columns: jax.Array
    lines: Numbers
    sizes: Numbers
    num_lines: Numbers

    @classmethod
    def fit(
        cls, pool: Pool, rows: Rows, families: Sequence[Family] = FAMILIES
    ) -> tuple["Stack", jax.Array]:
        """The stack, and for all the ``rows`` the (lines, N) values that are to be ranked.

        A caller with other ``families`` gets priors for their views, and makes their slices itself.
        """
        states, by_family = zip(*(family.fit(pool) for family in families), strict=True)
        blocks: list[Block] = [block for own in by_family for block in own]
        shapes = [np.shape(next(iter(block.priors.values()))) for block in blocks]
        sizes = np.array([np.prod(shape) for shape in shapes])
        starts, dtype = np.cumsum(sizes) - sizes, pool.columns.weights.dtype
        own_lines = [
            family.lines(state, rows) if family.lines else np.zeros((0, len(rows.mask)), dtype)
            for family, state in zip(families, states, strict=True)
        ]
        columns = [
            np.zeros((3, size), np.int32)
            if block.columns is None
            else jnp.pad(block.columns, [(0, 3 - len(block.columns)), (0, 0)], constant_values=-1)
            for block, size in zip(blocks, sizes, strict=True)
        ]
        shown = [
            start + np.arange(size) % shape[-1]
            for start, size, shape in zip(starts, sizes, shapes, strict=True)
        ]
        views = [view for family in families for view in family.views]
        stack = cls(
            list(states),
            _spread_out(views, blocks, starts, sizes.sum(), dtype),
            jnp.concatenate(columns, axis=1),
            *(
                Numbers(np.asarray(own).tolist())
                for own in (np.concatenate(shown), sizes, [*map(len, own_lines)])
            ),
        )
        return stack, jnp.concatenate(own_lines)

    def lines_of(self, family: Family) -> np.ndarray:
        """Which of the ranked lines are this family's."""
        return np.repeat([own is family for own in FAMILIES], self.num_lines)

    def slices(self, rows: Rows, ranked: jax.Array) -> jax.Array:
        """(S, rows), given the normal scores of those rows' lines."""
        by_family = jnp.split(ranked, np.cumsum(self.num_lines[:-1]))
        triples = zip(FAMILIES, self.states, by_family, strict=True)
        parts = (part for family, state, own in triples for part in family.slices(state, rows, own))
        return jnp.concatenate([part.reshape(-1, len(rows.mask)) for part in parts])


def _spread_out(
    views: list[str], blocks: list[Block], starts: np.ndarray, size: int, dtype: DTypeLike
) -> jax.Array:
    """The (views, slices) priors, by one gather, since a pad for each would be compiled apart."""
    found = {
        view: (start, prior.ravel().astype(dtype))
        for block, start in zip(blocks, starts, strict=True)
        for view, prior in block.priors.items()
    }
    firsts, priors = zip(*(found[view] for view in views), strict=True)
    lengths = np.array([len(prior) for prior in priors], np.int32)[:, None]
    places = jnp.arange(size, dtype=np.int32) - np.array(firsts, np.int32)[:, None]
    inside = (places >= 0) & (places < lengths)
    offsets = np.cumsum(lengths, axis=0, dtype=np.int32) - lengths
    return gather(jnp.concatenate(priors), offsets + places * inside) * inside
