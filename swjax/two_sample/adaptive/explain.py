"""Where the observed samples differ. This reads the labels, and so feeds no p-value."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import matmul, namespace, numpy_or_jit
from swjax.sorting import sort_with_order, tie_groups, unsort
from swjax.two_sample.adaptive.evidence import FOLDS, Gaps
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.statistic import Adaptive, Details
from swjax.two_sample.adaptive.views import JOINT, NAMES, all_slices, names_of_views

_LINES = 4


class Lines(NamedTuple):
    """The lines along which the strongest views see the difference.

    Attributes:
        lines: (lines, N) each row's place. The first is from the kind of view with most evidence.
        trust: (lines,) weights that sum to 1.
        kind: That kind's position among the views' names.
    """

    lines: jax.Array
    trust: jax.Array
    kind: jax.Array


@partial(jax.jit, static_argnames="statistic")
def telling_lines(state: State, details: Details, num_splits: Any, statistic: Adaptive) -> Lines:
    names = [*NAMES, *statistic.own]
    kinds = np.array([names.index(name) for name in names_of_views(statistic.own)])
    kind = details.by_name.argmax()
    first = jnp.where(kinds == kind, details.by_view, -jnp.inf).argmax()
    # Every view that beats all the splits has its say, however large its lead.
    trust = jnp.exp(jnp.minimum(details.by_view, jnp.log(details.shares * num_splits)))
    chosen = jax.lax.top_k(jnp.where(np.arange(len(kinds)) == first, jnp.inf, trust), _LINES)[1]

    # A view of columns shows its most changed one.
    edges, column = np.cumsum((0, *statistic.widths)), np.arange(sum(statistic.widths))
    owned = np.searchsorted(edges[1:], column, side="right") == (chosen[:, None] - len(JOINT)) // 2
    columns = (state.scores if state.shifts is None else state.shifts).reshape(-1, len(state.real))
    columns = columns[jnp.where(owned, details.by_column, -1).argmax(axis=1)]
    joint = _joint_lines(state, details.joint, jnp.minimum(chosen, len(JOINT) - 1))
    lines = jnp.where(chosen[:, None] < len(JOINT), joint, columns)
    return Lines(lines, trust[chosen] / trust[chosen].sum(), kind)


def _joint_lines(state: State, gaps: Gaps, views: jax.Array) -> jax.Array:
    """A "few" view's best slice, and another's slices weighted by their gaps."""
    members = state.members()
    weights = jnp.asarray(members.weights)[views]
    best = (gaps.squared_scores()[:, 0] + 2 * jnp.log(weights)).argmax(axis=1)
    is_best = jnp.asarray(members.plain)[best, None] == np.arange(len(members.plain))
    # Each row is placed by the gaps in the other folds. Using its own label would pull the
    # samples apart in many dimensions even when they do not differ.
    elsewhere = gaps.folds - gaps.folds.sum(axis=1, keepdims=True)
    elsewhere *= jnp.where(members.pooling == "total", gaps.precision > 0, gaps.precision)
    few = members.pooling[:, 0] == "few"
    mixtures = jnp.where(few, is_best[:, None], weights[:, None] * elsewhere.T)

    def on_chunk(chunk: jax.Array, fold: jax.Array) -> jax.Array:
        by_fold = matmul(mixtures, all_slices(state.coordinates(chunk)))
        return jnp.sum(by_fold * (fold == np.arange(FOLDS, dtype=np.uint32)[:, None]), axis=1)

    chunks = (
        jnp.arange(state.num_chunks, dtype=np.int32),
        state.fold.reshape(state.num_chunks, -1),
    )
    return jax.lax.map(lambda pair: on_chunk(*pair), chunks).swapaxes(0, 1).reshape(len(views), -1)


@numpy_or_jit()
def row_scores(found: Lines, in_x: Any, real: Any, share: Any, fold: Any) -> Any:
    """(own - other) / (own + other) for the two samples' densities near each row.

    A density counts the neighbours from one sample against those that the design expects there.
    The row's own fold is left out, since rows that depend on it say nothing new.
    """
    xp, count, n = namespace(found), real.sum(), in_x.sum()
    ordered, order = sort_with_order(xp.where(real, found.lines, xp.inf))
    smaller = xp.maximum(xp.minimum(n, count - n), 1)
    reach = xp.round(count / 2 * (2 * smaller) ** (-1 / 3)).astype(
        np.int32
    )  # suits the smaller sample
    first, last = tie_groups(ordered)
    start, stop = xp.maximum(first - reach, 0), xp.minimum(last + reach + 1, len(real))

    counted = xp.stack([in_x, real & ~in_x, share, real - share])[:, order]
    near = xp.zeros_like(counted)
    for own in range(FOLDS):
        others = fold[order] != own
        running = xp.cumsum(counted * others, axis=-1)
        running = xp.concatenate([0 * running[..., :1], running], axis=-1)
        low, high = (xp.take_along_axis(running, end[None], axis=-1) for end in (start, stop))
        near = xp.where(others, near, high - low)
    density_x, density_y = (near[:2] + 1e-3) / (xp.maximum(near[2:], 0) + 1e-3)
    excess = unsort((density_x - density_y) / (density_x + density_y), order)
    return (2 * in_x - 1) * (found.trust[:, None] * excess).sum(axis=0)
