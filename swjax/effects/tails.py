"""An allowance for the tails that a sample missed.

A plain resample understates the error of a mean just when a tail came up too seldom. So beyond
each extreme lies one unseen unit, as under a uniform prior on a rate. The tail in question is that
of the units' terms in the mean, so it may come from the values, the weights or the clusters.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core.compilation import compiled
from swjax.core.powers import ratio
from swjax.core.randomness import random_words
from swjax.core.sorting import sort_values
from swjax.core.xp import matmul, total_by
from swjax.effects.resampling import centred

_LONGEST_TAIL, _FEWEST_IN_TAIL = 32, 5
# An unseen term is at most this many times the largest, as for a Pareto tail of index 1.2.
_LARGEST_STRETCH = 6


@compiled()
def unseen_terms(
    values: jax.Array,
    rows: jax.Array,
    in_x: jax.Array,
    mass: jax.Array,
    unit: jax.Array,
    group: jax.Array,
    are_rates: ArrayLike,
) -> jax.Array:
    """(k, 6) what an unseen unit adds to x's means less y's, in both tails of three kinds of unit:
    those of x, those of y, and those that hold both, in which a common effect cancels.

    Args:
        values: (k, N) functions of the rows.
        mass, unit, group: As in ``Units``.
        are_rates: Whether the units are indicators of equal weight, so that none can be larger.
    """
    tails_of = partial(_tails, are_rates=are_rates)
    mask, deviations = mass > 0, centred(values, group, mass)
    leader = jax.ops.segment_max(jnp.arange(len(mass)) * mask, group, len(mass))[group]
    differs = mask & (rows != rows[leader]).any(axis=1)

    shares = [total_by(unit, mass * own) for own in (in_x, ~in_x)]
    of_x, of_y = (total_by(unit, (deviations * mass * own).T).T for own in (in_x, ~in_x))
    shared = (shares[0] > 0) & (shares[1] > 0)

    def of_sample(own: jax.Array, share: jax.Array, terms: jax.Array) -> jax.Array:
        # A constant sample has no tail, so the other one shows where its unseen rows may lie.
        others = (values - matmul(values, mass * own)[:, None]) * mask
        borrowed = tails_of(others, mask) * jnp.sum(share**2)
        return jnp.where((differs & own).any(), tails_of(terms, (share > 0) & ~shared), borrowed)

    # If the two sides of every unit agree, an unseen one may differ by as much as a side holds.
    net, gross = tails_of(of_x - of_y, shared), tails_of(of_x, shared)
    of_both = jnp.where(abs(net).max() > 1e-4 * abs(gross).max(), net, gross)
    tails = of_sample(in_x, shares[0], of_x), -of_sample(~in_x, shares[1], of_y), of_both
    return jnp.concatenate(tails, axis=1)


def unseen_errors(key: jax.Array, terms: jax.Array, numbers: jax.Array) -> jax.Array:
    """(k, resamples) what the unseen units add to each resample, from a private key."""
    # How often a new sample holds one prior unit is geometric, with mean 1.
    words, _ = random_words(key, numbers, jnp.arange(terms.shape[1])[:, None])
    return matmul(terms, jax.lax.clz(words).astype(terms.dtype))


def stretch(terms: jax.Array, count: ArrayLike) -> jax.Array:
    """The mean of a term beyond the largest of ``count`` centred ones, as a multiple of that.

    In a Pareto tail this is a constant, which Hill's estimate of the index gives. The largest term
    has no say in it, so an outlier does not set it. The terms lie along the last axis.
    """
    top = sort_values(terms)[..., : -_LONGEST_TAIL - 1 : -1]
    rest, rank = top[..., 1:], jnp.arange(top.shape[-1] - 1)
    wanted = rank < jnp.sqrt(count) - 2
    counted = (rest > 0) & wanted
    threshold = rest.min(axis=-1, where=counted, initial=jnp.inf, keepdims=True)
    # In data that are mostly zero, a tail may have too few terms to show its index. Those that are
    # lacking count as from a heavy tail, unless the largest is repeated, as that of a rate is.
    lacking = wanted & ~counted & (rank < _FEWEST_IN_TAIL) & (rest[..., :1] < 0.999 * top[..., :1])
    logs = jnp.log(rest / threshold).sum(axis=-1, where=counted) + lacking.sum(axis=-1)
    hill = ratio(logs, (counted | lacking).sum(axis=-1))
    return 1 / jnp.maximum(1 - hill, 1 / _LARGEST_STRETCH)


def _tails(terms: jax.Array, among: jax.Array, are_rates: ArrayLike) -> jax.Array:
    """(k, 2) an unseen term above these of the (k, N) terms, and one below them."""
    signs = np.array([1, -1], terms.dtype)
    both = signs[:, None] * (terms * among)[:, None]
    return (
        signs * both.max(axis=-1, initial=0) * jnp.where(are_rates, 1, stretch(both, among.sum()))
    )
