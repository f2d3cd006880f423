"""The sliced distance between two samples, over directions in batches of bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from swjax.core.compilation import compiled
from swjax.core.numerics import Array, even_share
from swjax.core.randomness import Purpose, private_key
from swjax.core.sorting import sort_values
from swjax.core.xp import sort_with_order
from swjax.wasserstein.directions import directions_at, slices_of
from swjax.wasserstein.matching import Matching, match_weighted
from swjax.wasserstein.means import differentiable_power_mean

# Directions are taken in batches of about this many projected values.
_BATCH_VALUES = 2**22


class Problem(NamedTuple):
    """What a sliced distance depends on.

    Attributes:
        samples: The rows of each.
        weights: Those of each sample's rows. Padding has none.
        matching: For equal weights, the matching that all slices share.
        source: The directions, or the key that they come from.
    """

    samples: list
    weights: list
    matching: Matching | None
    source: Array


@compiled("num", "p")
def sliced_distance(problem: Problem, num: int, p: float) -> jax.Array:
    """SW_p on the first ``num`` directions."""
    if jnp.issubdtype(problem.source.dtype, jax.dtypes.prng_key):
        problem = problem._replace(source=private_key(problem.source, Purpose.DIRECTIONS))
    return _over_batches(problem, num, p)


@partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _over_batches(problem: Problem, num: int, p: float) -> jax.Array:
    return _norm(jax.lax.map(partial(_of_batch, problem, num, p), _batches(problem, num)), p)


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
    nothing = jnp.zeros((), problem.samples[0].dtype), jax.tree.map(jnp.zeros_like, start)
    (_, slopes), distances = jax.lax.scan(
        jax.checkpoint(add_batch, prevent_cse=False), nothing, _batches(problem, num)
    )
    terms = (jnp.sum(slope * changes[index]) for slope, index in zip(slopes, moving, strict=True))
    return _norm(distances, p), sum(terms, nothing[0])


def _batches(problem: Problem, num: int) -> jax.Array:
    """The directions' numbers, a batch in each row. Those from ``num`` on are padding."""
    values = max(sum(map(len, problem.samples)), problem.samples[0].shape[1])
    size = even_share(num, _BATCH_VALUES // values)
    return jnp.arange(num + -num % size).reshape(-1, size)


def _of_batch(problem: Problem, num: int, p: float, numbers: jax.Array) -> jax.Array:
    """The p-th root of what these directions add to the cost."""
    samples, weights, matching, source = problem
    directions = directions_at(source, numbers, samples[0].shape[1])
    slices = [
        jnp.where(own == 0, jnp.inf, slices_of(rows, directions))
        for rows, own in zip(samples, weights, strict=True)
    ]
    if matching is None:
        (u, u_order), (v, v_order) = map(sort_with_order, slices)
        matching = jax.vmap(match_weighted)(weights[0][u_order], weights[1][v_order])
        move: Callable = jax.vmap(Matching.moves)
    else:
        (u, v), move = map(sort_values, slices), Matching.moves
    # The rows without weight were sorted last.
    moves = move(matching, *(jnp.where(jnp.isinf(values), 0, values) for values in (u, v)))
    distances = differentiable_power_mean(moves, matching.mass, p)
    return differentiable_power_mean(distances, (numbers < num).astype(u.dtype) / num, p)


def _norm(distances: jax.Array, p: float) -> jax.Array:
    return differentiable_power_mean(distances, jnp.ones_like(distances), p)
