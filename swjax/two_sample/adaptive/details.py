"""What the observed split shows. This reads the labels, and so feeds no p-value of the test's."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.xp import matmul
from swjax.report.relations import KINDS
from swjax.two_sample.adaptive.evidence import FOLDS, evidence_of
from swjax.two_sample.adaptive.mixture import COLUMN_VIEWS, changes_of_views, names_of_views
from swjax.two_sample.adaptive.pool import chunk_of, standardise
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.views import JOINT

_LINES = 4
_CONVINCING = 1000  # Every view with this much evidence has its say, however far another leads.
_OF_KIND = np.equal.outer(KINDS, [view.relation for view in JOINT.values()])


class Weighed(NamedTuple):
    """A batch's evidence, before it is added up.

    Attributes:
        evidence, weights: (views, splits) and (views,).
        context: What the weights depend on.
        priors: (joint views, slices) weights that sum to 1.
        squares: Each joint slice's squared z-score under the first split.
        folds: (slices, folds) the parts of its gap, over the gap's variance.
    """

    evidence: jax.Array
    weights: jax.Array
    context: jax.Array
    priors: jax.Array
    squares: jax.Array
    folds: jax.Array


class Candidates(NamedTuple):
    """For each kind of relation, its best slice's columns, log evidence and z-score."""

    columns: jax.Array
    evidence: jax.Array
    scores: jax.Array


class Lines(NamedTuple):
    """The lines along which the strongest views see the difference.

    Attributes:
        lines: (lines, N) each row's place. The first is from the leading kind of view.
        trust: (lines,) weights that sum to 1.
        kind: That kind's position among the views' names.
        correlations: Of the first line with each column's normal scores.
    """

    lines: jax.Array
    trust: jax.Array
    kind: jax.Array
    correlations: jax.Array


class Details(NamedTuple):
    """The log evidence under each name, and a z-score for each column."""

    by_name: jax.Array
    by_column: jax.Array
    relations: Candidates
    lines: Lines | None = None


def leading_view(by_name: Array) -> Array:
    """The view with most evidence. A gross change fills them all, and then the simplest leads."""
    most = by_name.max()
    return (by_name >= most - 0.4 * (most - 10).clip(0)).argmax()


def find_relations(state: State, weighed: Weighed) -> Candidates:
    priors = matmul(_OF_KIND * weighed.weights[: len(JOINT)], weighed.priors)
    evidence = priors * evidence_of(weighed.squares)
    best = evidence.argmax(axis=1)
    scores = jnp.sqrt(weighed.squares[best]) * priors.any(axis=1)
    return Candidates(state.stack.columns[:, best].T, jnp.log1p(evidence.max(axis=1)), scores)


def telling_lines(
    state: State,
    weighed: Weighed,
    details: Details,
    widths: tuple[int, ...],
    own: tuple[str, ...],
    wanted: jax.Array,
) -> Lines:
    """Unless they are ``wanted``, the lines may be left empty to save a pass over the rows."""
    kinds, kind = names_of_views(own), leading_view(details.by_name)
    evidence = weighed.evidence[..., 0]
    first = jnp.where(kinds == kind, weighed.weights * evidence, -1).argmax()
    trust = (weighed.weights * jnp.minimum(evidence, _CONVINCING)) + 1e-20
    views = jax.lax.top_k(trust.at[first].set(jnp.inf), _LINES)[1]
    single = jnp.asarray(changes_of_views(len(own)) == "sparse")[views]
    joint = views.clip(max=len(JOINT) - 1)

    # A view of columns shows its most changed one.
    owners = np.repeat(np.arange(len(widths)), widths)
    owned = owners == (views[:, None] - len(JOINT)) // len(COLUMN_VIEWS)
    columns = state.shifted[jnp.where(owned, details.by_column[: len(owners)], -1).argmax(axis=1)]
    mixed = _joint_lines(state, weighed, weighed.priors[joint], single, wanted)
    lines = jnp.where(views[:, None] < len(JOINT), mixed, columns)

    scores = standardise(state.scores.reshape(-1, len(state.mask))[: widths[0]], state.mask)[0]
    correlations = matmul(scores, standardise(lines[0], state.mask)[0]) / state.mask.sum()
    return Lines(lines, trust[views] / trust[views].sum(), kind, correlations)


def _joint_lines(
    state: State, weighed: Weighed, priors: jax.Array, single: jax.Array, wanted: jax.Array
) -> jax.Array:
    """Each view's best slice if it is to be a single one, or its slices weighted by their gaps."""
    best = jnp.asarray(state.stack.lines)[(priors * evidence_of(weighed.squares)).argmax(axis=1)]
    # Each row is placed by the gaps in the other folds. Using its own label would pull the
    # samples apart in many dimensions even when they do not differ.
    elsewhere = weighed.folds.T - weighed.folds.sum(axis=1)
    alone = best[:, None, None] == np.arange(priors.shape[1])
    mixes = jnp.where(single[:, None, None], alone, priors[:, None] * elsewhere)

    def on_chunk(chunk: jax.Array, lines: jax.Array) -> jax.Array:
        in_fold = chunk_of(state.fold, chunk) == jnp.arange(FOLDS, dtype=np.uint32)[:, None]
        by_fold = matmul(mixes.reshape(-1, priors.shape[1]), state.slices(chunk))
        return lines.at[:, chunk].set(jnp.sum(by_fold.reshape(_LINES, FOLDS, -1) * in_fold, axis=1))

    lines = jnp.zeros((_LINES, state.num_chunks, state.chunk_size), mixes.dtype)
    if state.num_chunks == 1:  # With no loop, XLA reuses the slices that the statistic has made.
        return on_chunk(jnp.int32(0), lines)[:, 0]
    return jax.lax.fori_loop(0, state.num_chunks * wanted, on_chunk, lines).reshape(_LINES, -1)
