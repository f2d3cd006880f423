"""What a family of views is, and how one chooses among more slices than it can afford."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core.numerics import Array, Tree
from swjax.core.xp import gather, matmul
from swjax.two_sample.adaptive.pool import Pool, Rows


class Block(NamedTuple):
    """What is known of some slices.

    Attributes:
        priors: By view, the weights of the slices. A view's total may say how promising the pool
            looks for it. Slices that are ``shapes`` of lines have (shapes, lines) weights.
        columns: (k, slices) the columns of each, in the order in which a report names them.
    """

    priors: dict[str, Any]
    columns: jax.Array | None = None


class View(NamedTuple):
    """How a view is weighed and shown.

    Attributes:
        name: Under which users get its p-value.
        relation: Which of the report's ``KINDS`` of relation one of its slices is, if any.
        change: What it looks for: a large change in one or two slices, moderate changes in a small
            share of them, or small changes in many.
    """

    name: str
    relation: str = ""
    change: Literal["sparse", "scattered", "dense"] = "sparse"


class Family(NamedTuple):
    """Views that share what they learn from the pool. No part of one sees a label.

    Attributes:
        fit: From the pool to a state, and the ``Block``s that describe its slices in turn.
        lines: From that state and all the rows to (lines, N) values that are to be ranked.
        slices: From the state, some rows and their lines' normal scores, to (..., rows) values,
            whose means the test compares.
    """

    views: dict[str, View]
    fit: Callable[[Pool], tuple[Any, list[Block]]]
    slices: Callable[[Tree, Rows, jax.Array], list[jax.Array]]
    lines: Callable[[Tree, Rows], jax.Array] | None = None


def strongest(scores: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """A matrix's largest entries, and their (2, count) places."""
    largest, places = jax.lax.top_k(scores.ravel(), min(count, scores.size))
    strides, lengths = np.array([[scores.shape[1], 1], scores.shape], np.int32)[..., None]
    return largest, jax.lax.rem(jax.lax.div(places[None], strides), lengths)


def at(matrix: jax.Array, places: Array) -> jax.Array:
    """Its entries at (2, count) places."""
    return gather(matrix.ravel(), places[0] * matrix.shape[1] + places[1])


def salience_of(left: jax.Array, right: jax.Array) -> jax.Array:
    """The squared z-score in the pool of each product of a left line and a right one."""
    return matmul(left, right.T) ** 2 / (matmul(left**2, right.T**2) + 1e-6)


def count_of(weights: jax.Array) -> jax.Array:
    """How many candidates have any weight, or 1. Unlike their shape, this ignores padding."""
    return jnp.sum(weights > 0).clip(1).astype(weights.dtype)


def odds_of(squared_scores: jax.Array, most: ArrayLike) -> jax.Array:
    """How much more weight a slice gets for standing out in the pool, up to ``most`` times.

    A relation that holds in one sample alone still shows in the pooled rows, at half its strength.
    """
    return 1 / (jnp.exp(-0.4 * squared_scores) + 1 / most)
