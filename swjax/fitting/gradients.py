"""Find parameters that change a generator's sample but that no descent can move."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import require
from swjax.core.numerics import Tree

Draw: TypeAlias = Callable[[jax.Array, Any], jax.Array]
"""From a key and parameters to rows."""


def require_gradients(key: jax.Array, draw: Draw, start: Tree, end: Tree, by_entry: bool) -> Tree:
    """Refuse a parameter without a gradient, such as a Bernoulli rate, or flag a traced one.

    Args:
        start, end: The parameters before and after the descent.
        by_entry: Whether one entry of an array is enough. A network may have some dead units.
    """
    flat, stuck = _find_stuck(key, start, end, draw, by_entry)
    return require(xp.logical_not(stuck), lambda: _name_stuck(key, draw, end, flat))


def _name_stuck(key: jax.Array, draw: Draw, end: Tree, flat: Tree) -> str:
    names = []
    for path, entries in jax.tree.leaves_with_path(flat):
        alone = jax.tree.map_with_path(lambda at, own, path=path: own & (at == path), flat)
        if entries.any() and _changes_sample(key, draw, end, alone):
            places = "" if entries.all() else f" at {np.argwhere(entries).tolist()}"
            names.append(f"params{jax.tree_util.keystr(path)}{places}")
    return (
        f"The generator's sample depends on {' and '.join(names) or 'params'} but has no gradient "
        "in it, so the fit would return its start. Replace discrete draws, comparisons and "
        "rounding with smooth ones, such as a Gumbel-softmax. To hold a parameter fixed, move it "
        "out of params."
    )


@compiled("draw", "by_entry")
def _find_stuck(
    key: jax.Array, start: Tree, end: Tree, draw: Draw, by_entry: bool
) -> tuple[Tree, jax.Array]:
    """Which entries have no gradient at either end, and whether the sample depends on them."""

    def probe(params: Tree) -> jax.Array:
        rows = draw(key, params)
        return jnp.sum(rows * jax.random.normal(jax.random.fold_in(key, 1), rows.shape))

    def is_flat(before: jax.Array, after: jax.Array) -> jax.Array:
        flat = (before == 0) & (after == 0)
        return flat if by_entry else flat & flat.all()

    flat = jax.tree.map(is_flat, jax.grad(probe)(start), jax.grad(probe)(end))
    return flat, _changes_sample(key, draw, end, flat)


def _changes_sample(key: jax.Array, draw: Draw, params: Tree, marked: Tree) -> jax.Array:
    """Whether a long step either way in the marked entries changes any row."""

    def rows_at(step: jax.Array) -> jax.Array:
        def move(leaf: jax.Array, own: jax.Array) -> jax.Array:
            return jnp.where(own, leaf + step * (1 + abs(leaf)), leaf).astype(leaf.dtype)

        return draw(key, jax.tree.map(move, params, marked))

    # One loop draws them all, so that they round alike.
    rows = jax.lax.map(rows_at, jnp.array([0, -0.5, 0.5]))
    return jnp.isfinite(rows[0]).all() & (rows != rows[0]).any()
