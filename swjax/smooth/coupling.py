"""Near-optimal transport between two point sets, for the bounds.

Nothing here has to converge: a worse plan or potential only loosens a bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

from swjax.core.numerics import Array, map_in_batches
from swjax.core.platforms import sized

BLOCK = 512
"""The most rows of each sample in one transport problem."""
_BLOCKS_AT_ONCE = 256  # on an accelerator


class Moves(NamedTuple):
    """A coupling: ``mass[i]`` goes from row ``source[i]`` of x to row ``target[i]`` of y."""

    source: jax.Array
    target: jax.Array
    mass: jax.Array


class Blocks(NamedTuple):
    """A sample's consecutive rows in blocks of equal mass, each summing to 1.

    Attributes:
        rows, masses: (blocks, width). Two blocks may share a row, and padding has no mass.
    """

    rows: Array
    masses: Array


def distances(x: jax.Array, y: jax.Array) -> jax.Array:
    """(n, m) Euclidean distances. Differences, not products, so that close points keep them."""
    return jnp.sqrt(jnp.sum((x[:, None] - y[None]) ** 2, axis=-1))


def potentials(cost: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Dual potentials for masses a and b, by Sinkhorn steps at a falling temperature."""
    cooling = jnp.geomspace(0.5, 1e-3, 120, dtype=cost.dtype)

    def step(state: tuple[jax.Array, jax.Array], heat: jax.Array) -> tuple[tuple, None]:
        f = -heat * logsumexp((state[1][None] - cost) / heat + jnp.log(b)[None], axis=1)
        g = -heat * logsumexp((f[:, None] - cost) / heat + jnp.log(a)[:, None], axis=0)
        return (f, g), None

    scale = jnp.maximum(jnp.sum(a[:, None] * cost * b), 1e-20)
    return jax.lax.scan(step, (jnp.zeros_like(a), jnp.zeros_like(b)), scale * cooling)[0]


def couple(x: jax.Array, y: jax.Array, x_blocks: Blocks, y_blocks: Blocks) -> Moves:
    """A coupling of equal weights, found between corresponding blocks."""

    def within(blocks: tuple[Blocks, Blocks]) -> Moves:
        (rows, a), (columns, b) = blocks
        a, b = a.astype(x.dtype), b.astype(x.dtype)
        cost = distances(x[rows], y[columns])
        f, g = potentials(cost, a, b)
        source, target, mass = _fill(cost - f[:, None] - g[None], a, b)
        return Moves(rows[source], columns[target], mass / len(x_blocks.rows))

    moves = map_in_batches(within, (x_blocks, y_blocks), sized(1, _BLOCKS_AT_ONCE))
    return jax.tree.map(jnp.ravel, moves)


def split_in_blocks(sizes: Sequence[int], capacities: Sequence[int]) -> list[Blocks]:
    """Each sample's blocks, in shapes that depend on the capacities alone."""
    num_blocks = -(-max(capacities) // BLOCK)

    def of_sample(size: int, capacity: int) -> Blocks:
        starts = np.arange(num_blocks)[:, None] * size
        rows = starts // num_blocks + np.arange(-(-capacity // num_blocks) + (num_blocks > 1))
        ends = np.minimum((rows + 1) * num_blocks, starts + size)
        overlap = ends - np.maximum(rows * num_blocks, starts)
        return Blocks(rows.clip(max=size - 1), overlap.clip(min=0) / size)

    return list(map(of_sample, sizes, capacities))


def _fill(regret: jax.Array, a: jax.Array, b: jax.Array) -> Moves:
    """Move all the mass greedily, along the open pair of least regret. Each move closes a side."""

    def move(left: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple, Moves]:
        a, b = left
        open_pairs = jnp.where((a[:, None] > 0) & (b[None] > 0), regret, jnp.inf)
        row = open_pairs.min(axis=1).argmin()
        column = jnp.where(b > 0, regret[row], jnp.inf).argmin()
        mass = jnp.minimum(a[row], b[column])
        return (a.at[row].add(-mass), b.at[column].add(-mass)), Moves(row, column, mass)

    return jax.lax.scan(move, (a, b), length=len(a) + len(b) - 1)[1]
