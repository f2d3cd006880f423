"""Where the observed samples differ. This reads the labels, and so feeds no p-value."""

from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.blas import one_blas_thread
from swjax.inputs import on_host
from swjax.numerics import matmul, namespace, numpy_or_jit
from swjax.permutation.engine import Outcome
from swjax.permutation.plan import Plan
from swjax.report import Slice, leading_view
from swjax.sorting import sort_with_order, tie_groups, top_places, unsort
from swjax.two_sample.adaptive.evidence import FOLDS
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.statistic import Adaptive, Details
from swjax.two_sample.adaptive.views import JOINT, NAMED, NAMES, names_of_views, weights_of_views

_LINES = 4


class Lines(NamedTuple):
    """The lines along which the strongest views see the difference.

    Attributes:
        lines: (lines, N) each row's place. The first is from the leading kind of view.
        trust: (lines,) weights that sum to 1.
        kind: That kind's position among the views' names.
        view: The first line's view, if that line is its best slice. For a mixture, -1.
    """

    lines: Any
    trust: Any
    kind: Any
    view: Any


@one_blas_thread()
def explain_rows(plan: Plan, statistic: Adaptive, outcome: Outcome) -> tuple[dict[str, Any], Slice]:
    """The fields of the result that have an entry for each row, and what the slice is made of."""
    result, state, source, found, seen = outcome
    order, in_x = on_host((source.order, source.in_x))
    lines = telling_lines(state, found.details, seen.sum(dtype=np.int32), statistic)
    xp, size = namespace(lines, result), len(order)
    correlations = _correlations(state, lines.lines[0])[: statistic.widths[0]]
    rising, falling = (plan.features.largest(sign * correlations) for sign in (1, -1))
    finding = ((lines.view == np.array(NAMED)) * np.arange(1, len(NAMED) + 1)).sum() - 1
    real, share, fold = (array[:size] for array in (state.real, state.share, state.fold))
    lines = lines._replace(lines=lines.lines[:, :size])

    def by_sample(shuffled: Any) -> list[Any]:
        shown = real & ~xp.isnan(result.pvalue)
        pooled = unsort(xp.where(shown, shuffled, xp.nan)[None], order[None])[0]
        place = np.full(sum(plan.sizes), -1)
        place[plan.kept] = np.arange(len(plan.kept))
        return xp.split(xp.where(place < 0, xp.nan, pooled[place]), [plan.sizes[0]])

    by_row = *by_sample(row_scores(lines, in_x, real, share, fold)), *by_sample(lines.lines[0])
    fields = dict(zip(("x_scores", "y_scores", "x_slice", "y_slice"), by_row, strict=True))
    telling = Slice(xp.where(rising >= falling, rising, -falling), finding)
    return fields | {"slice_view": lines.kind}, telling


@numpy_or_jit()
def _correlations(state: State, line: Any) -> Any:
    scores, count = state.scores.reshape(-1, len(line)), state.real.sum().astype(line.dtype)
    line = (line - (line * state.real).sum() / count) * state.real
    spreads = (scores**2).sum(axis=1) - scores.sum(axis=1) ** 2 / count
    return matmul(scores, line) / ((spreads * (line**2).sum()).clip(0) ** 0.5 + 1e-20)


@numpy_or_jit("statistic")
def telling_lines(state: State, details: Details, num_splits: Any, statistic: Adaptive) -> Lines:
    xp, names = namespace(state, details, num_splits), [*NAMES, *statistic.own]
    kinds = np.array([names.index(name) for name in names_of_views(statistic.own)])
    kind, evidence = leading_view(details.by_name), details.by_view
    first = xp.where(kinds == kind, evidence, -1).argmax()
    # Every view that beats all the splits has its say, however large its lead.
    trust = xp.minimum(evidence, weights_of_views(statistic.own) * num_splits).ravel() + 1e-20
    chosen = top_places(xp.where(np.arange(len(trust)) == first, xp.inf, trust), _LINES)
    single, views = chosen < len(kinds), chosen % len(kinds)

    # A view of columns shows its most changed one.
    edges, column = np.cumsum((0, *statistic.widths)), np.arange(sum(statistic.widths))
    owned = np.searchsorted(edges[1:], column, side="right") == views[:, None] - len(JOINT)
    columns = state.shifted[xp.where(owned, details.by_column, -1).argmax(axis=1)]
    joint = _joint_lines(state, details, views, single)
    lines = xp.where(views[:, None] < len(JOINT), joint, columns)
    view = xp.where(single[0], views[0], -1)
    return Lines(lines, trust[chosen] / trust[chosen].sum(), kind, view)


def _joint_lines(state: State, details: Details, views: Any, single: Any) -> Any:
    """Each view's best slice if it is to be a single one, or its slices weighted by their gaps."""
    xp = namespace(state, details, views)
    # Each row is placed by the gaps in the other folds. Using its own label would pull the
    # samples apart in many dimensions even when they do not differ.
    elsewhere = details.folds - details.folds.sum(axis=1, keepdims=True)

    def on_chunk(chunk: Any) -> Any:
        rows, fold = state.rows(chunk), state.chunk_of(state.fold, chunk).astype(np.int32)
        lines = xp.zeros((len(views), len(fold)), elsewhere.dtype)
        for index, view in enumerate(JOINT):
            if xp is np and index not in views:
                continue
            slices, own = view.slices(rows), details.of_view(index)
            line = slices[details.by_slice[own].argmax() % len(slices)]  # not a shape of it
            if view.many:
                mixed = matmul(elsewhere[own].T, slices)[fold, xp.arange(len(fold))]
                line = xp.where(single[:, None], line, mixed)
            lines = xp.where(views[:, None] == index, line, lines)
        return lines

    chunks = np.arange(state.num_chunks, dtype=np.int32)
    by_chunk = np.array([*map(on_chunk, chunks)]) if xp is np else jax.lax.map(on_chunk, chunks)
    return by_chunk.swapaxes(0, 1).reshape(len(views), -1)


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
    near, folds = xp.zeros_like(counted), fold[order]
    # As places in the flattened lines, which NumPy reads several times as fast.
    start, stop = (end + (len(real) + 1) * xp.arange(len(order))[:, None] for end in (start, stop))
    for own in range(FOLDS):
        running = xp.cumsum(counted * (folds != own), axis=-1)
        running = xp.concatenate([0 * running[..., :1], running], axis=-1).reshape(len(near), -1)
        inside = xp.take(running, stop, axis=1) - xp.take(running, start, axis=1)
        near = xp.where(folds == own, inside, near)
    density_x, density_y = (near[:2] + 1e-3) / (xp.maximum(near[2:], 0) + 1e-3)
    excess = unsort((density_x - density_y) / (density_x + density_y), order)
    return (2 * in_x - 1) * (found.trust[:, None] * excess).sum(axis=0)
