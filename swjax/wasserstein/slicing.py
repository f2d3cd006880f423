"""The sliced distance between two samples, over directions in batches of bounded memory."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.numerics import Array, even_share
from swjax.core.randomness import Purpose, private_key
from swjax.core.sorting import sort_values
from swjax.core.xp import gather, sort_with_order
from swjax.wasserstein.directions import directions_at, numbered_directions, slices_of
from swjax.wasserstein.matching import Matching, match_weighted
from swjax.wasserstein.means import power_mean

# Directions are taken in batches of about this many projected values, on a device and in NumPy.
_BATCH_VALUES, _HOST_VALUES = 2**22, 2**17
# Each batch is a launch on an accelerator, so a device takes several directions however many rows.
_FEWEST = 4


class Problem(NamedTuple):
    """What a sliced distance depends on.

    Attributes:
        samples: The rows of each.
        weights: Those of each sample's rows, if they differ. Padding has none.
        matching: For equal weights, the matching that all slices share.
        source: The directions, or the key that they come from.
    """

    samples: list
    weights: list
    matching: Matching | None
    source: Array

    def in_type(self, dtype: np.dtype) -> "Problem":
        """With the rows, and any given directions, in the type to compute in."""
        is_drawn = jnp.issubdtype(self.source.dtype, jax.dtypes.prng_key)
        return self._replace(
            samples=[rows.astype(dtype, copy=False) for rows in self.samples],
            source=self.source if is_drawn else self.source.astype(dtype, copy=False),
        )


@compiled("num", "p")
def sliced_distance(problem: Problem, num: int, p: float) -> jax.Array:
    """SW_p on the first ``num`` directions."""
    if jnp.issubdtype(problem.source.dtype, jax.dtypes.prng_key):
        problem = problem._replace(source=private_key(problem.source, Purpose.DIRECTIONS))
    return _over_batches(problem, num, p)


def sliced_distance_on_host(problem: Problem, num: int, p: float) -> Array:
    """The same in NumPy, in any precision."""
    source, dim = problem.source, problem.samples[0].shape[1]

    def of_batch(numbers: np.ndarray) -> Array:
        if isinstance(source, np.ndarray):
            return _on_directions(
                problem, source.take(numbers, 0, mode="clip"), numbers < num, num, p
            )
        directions = np.asarray(numbered_directions(source, numbers, dim))
        return _on_directions(problem, directions, numbers, num, p)

    distances = np.array([*map(of_batch, _batches(problem, num, _HOST_VALUES))])
    return distances[0] if len(distances) == 1 else _norm(distances, p)


def moves_between(
    slices: Iterable, weights: list, matching: Matching | None, dtype: DTypeLike
) -> tuple[Array, Array]:
    """How far each piece moves between the samples' (slices, rows) values, and its mass. Sorting
    rounds nothing, so only what follows is in ``dtype``."""

    def ordered(values: Array, own: Array) -> tuple[Array, Array]:
        if own is None:
            return sort_values(values), None
        # The rows without weight are sorted last, and have no part in a uniform matching.
        values = xp.where(own == 0, np.inf, values)
        values, order = sort_with_order(values) if matching is None else (sort_values(values), None)
        return xp.where(xp.isinf(values), 0, values), None if order is None else gather(own, order)

    (u, u_weights), (v, v_weights) = map(ordered, slices, weights)
    matching = matching or match_weighted(u_weights, v_weights)
    u, v = u.astype(dtype, copy=False), v.astype(dtype, copy=False)
    return matching.moves(u, v), matching.mass


@partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _over_batches(problem: Problem, num: int, p: float) -> jax.Array:
    batches = _batches(problem, num, _BATCH_VALUES, _FEWEST)
    if len(batches) == 1:
        return _of_batch(problem, num, p, batches[0])
    return _norm(jax.lax.map(partial(_of_batch, problem, num, p), batches), p)


@partial(_over_batches.defjvp, symbolic_zeros=True)
def _over_batches_jvp(num: int, p: float, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Each batch adds its gradient as it goes, so that none is kept and none is sorted twice."""
    (problem,), changes = primals, jax.tree.leaves(tangents)
    leaves, tree = jax.tree.flatten(problem)
    moving = [index for index, change in enumerate(changes) if not isinstance(change, SymbolicZero)]
    moving = [index for index in moving if jnp.issubdtype(leaves[index].dtype, jnp.floating)]

    def of_batch(moved: list, numbers: jax.Array) -> jax.Array:
        new = dict(zip(moving, moved, strict=True))
        changed = [new.get(index, leaf) for index, leaf in enumerate(leaves)]
        return _of_batch(jax.tree.unflatten(tree, changed), num, p, numbers)

    def add_batch(so_far: tuple, numbers: jax.Array) -> tuple[tuple, jax.Array]:
        distance, slopes = jax.value_and_grad(of_batch)(start, numbers)
        total, shares = jax.value_and_grad(_norm)(jnp.stack([so_far[0], distance]), p)
        slopes = jax.tree.map(lambda old, new: shares[0] * old + shares[1] * new, so_far[1], slopes)
        return (total, slopes), distance

    start = [leaves[index] for index in moving]
    batches = _batches(problem, num, _BATCH_VALUES, _FEWEST)
    if len(batches) == 1:
        distance, slopes = jax.value_and_grad(of_batch)(start, batches[0])
    else:
        nothing = jnp.zeros((), problem.samples[0].dtype), jax.tree.map(jnp.zeros_like, start)
        step = jax.checkpoint(add_batch, prevent_cse=False)
        (_, slopes), distances = jax.lax.scan(step, nothing, batches)
        distance = _norm(distances, p)
    terms = (jnp.sum(slope * changes[index]) for slope, index in zip(slopes, moving, strict=True))
    return distance, sum(terms, jnp.zeros_like(distance))


def _batches(problem: Problem, num: int, most: int, fewest: int = 1) -> np.ndarray:
    """The directions' numbers, a batch in each row. Those from ``num`` on are padding."""
    values = max(sum(map(len, problem.samples)), problem.samples[0].shape[1])
    size = even_share(num, max(most // values, fewest))
    return np.arange(num + -num % size, dtype=np.int32).reshape(-1, size)


def _of_batch(problem: Problem, num: int, p: float, numbers: Array) -> jax.Array:
    directions = directions_at(problem.source, numbers, problem.samples[0].shape[1])
    return _on_directions(problem, directions, numbers, num, p)


def _on_directions(
    problem: Problem, directions: Array, numbers: Array, num: int, p: float
) -> Array:
    """The p-th root of what these directions add to the cost."""
    samples, weights, matching, _ = problem
    slices = (slices_of(rows, directions) for rows in samples)
    moves, mass = moves_between(slices, weights, matching, samples[0].dtype)
    mass = mass * (numbers < num)[:, None] if num % len(numbers) else mass
    return power_mean(moves, mass / num, p)


def _norm(distances: Array, p: float) -> Array:
    return power_mean(distances, xp.ones_like(distances), p)
