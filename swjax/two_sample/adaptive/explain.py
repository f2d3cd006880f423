"""The fields of a result that have an entry for each row."""

import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import on_host
from swjax.core.numerics import Array, Tree
from swjax.core.sorting import tie_groups
from swjax.core.xp import sort_with_order, total_by, unsort
from swjax.permutation.engine import Outcome
from swjax.permutation.plan import Plan
from swjax.report.record import Lead
from swjax.two_sample.adaptive.details import Lines
from swjax.two_sample.adaptive.evidence import FOLDS


def explain_rows(plan: Plan, outcome: Outcome) -> tuple[dict[str, Tree], Lead]:
    """Those fields, and what the telling slice is made of."""
    result, (state, _, order, in_x), found, _ = outcome
    order, in_x, cells, *by_row = on_host(
        (order, in_x, state.cells, state.sizes, state.share, state.fold)
    )
    lines, size = found.details.lines, len(order if cells is None else cells.sizes)
    sizes, share, fold = (array[:size] for array in by_row)
    rising, falling = (plan.features.largest(sign * lines.correlations) for sign in (1, -1))
    lines = lines._replace(lines=lines.lines[:, :size])
    place, mask = (slice(None), sizes) if cells is None else (cells.of_row, cells.mask)
    of_x = in_x if cells is None else total_by(place, in_x.astype(np.int32), size)

    def by_sample(shuffled: Array) -> list[Array]:
        shown = mask & ~xp.isnan(result.pvalue)
        pooled = unsort(xp.where(shown, shuffled, np.nan)[None], order[None])[0]
        return xp.split(plan.as_given(pooled, np.nan), [plan.sizes[0]])

    excess = excess_of_x(lines, of_x.astype(share.dtype), sizes.astype(share.dtype), share, fold)
    scores = *by_sample((2 * in_x - 1) * excess[place]), *by_sample(lines.lines[0][place])
    fields = dict(zip(("x_scores", "y_scores", "x_slice", "y_slice"), scores, strict=True))
    telling = Lead(lines.kind, xp.where(rising >= falling, rising, -falling))
    return fields | {"slice_view": lines.kind}, telling


@staged()
def excess_of_x(found: Lines, of_x: Array, sizes: Array, share: Array, fold: Array) -> Array:
    """(x - y) / (x + y) for the two samples' densities near each row, or cell of ``sizes`` rows.

    A density counts the neighbours from one sample against those that the design expects there.
    The row's own fold is left out, since rows that depend on it say nothing new.
    """
    mask, n = sizes > 0, of_x.sum()
    ordered, order = sort_with_order(xp.where(mask, found.lines, np.inf))
    smaller = xp.maximum(xp.minimum(n, sizes.sum() - n), 1)
    # The window is as wide as suits the smaller sample.
    reach = xp.round(mask.sum() / 2 * (2 * smaller) ** (-1 / 3)).astype(np.int32)
    first, last = tie_groups(ordered)
    start, stop = xp.maximum(first - reach, 0), xp.minimum(last + reach + 1, len(mask))

    counted = xp.stack([of_x, sizes - of_x, share, sizes - share])[:, order]
    near, folds = xp.zeros_like(counted), fold[order]
    # As places in the flattened lines, which NumPy reads several times as fast.
    start, stop = (end + (len(mask) + 1) * xp.arange(len(order))[:, None] for end in (start, stop))
    for own in range(FOLDS):
        running = xp.cumsum(counted * (folds != own), axis=-1)
        running = xp.concatenate([0 * running[..., :1], running], axis=-1).reshape(len(near), -1)
        inside = xp.take(running, stop, axis=1) - xp.take(running, start, axis=1)
        near = xp.where(folds == own, inside, near)
    density_x, density_y = (near[:2] + 1e-3) / (xp.maximum(near[2:], 0) + 1e-3)
    excess = unsort((density_x - density_y) / (density_x + density_y), order)
    return (found.trust[:, None] * excess).sum(axis=0)
