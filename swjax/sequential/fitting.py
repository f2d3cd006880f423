"""The state before the first batch, from the reference rows."""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.edge import as_result, nan_unless, on_host, public, require
from swjax.core.numerics import Array, default_float
from swjax.core.xp import gather
from swjax.inputs import Data, Kinds, Pair, capacity_for, check_key, pad_rows
from swjax.inputs.encoding.schema import Layout, Schema
from swjax.permutation.draws import shuffle_order
from swjax.sequential.bets import Bets, Marks
from swjax.sequential.evidence import Sums, Total
from swjax.sequential.heaping import Heaping
from swjax.sequential.history import History
from swjax.sequential.overlap import Overlap
from swjax.sequential.record import Fitted, Level
from swjax.sequential.scales import Units
from swjax.sequential.state import SequentialState
from swjax.sequential.views import Views
from swjax.two_sample.adaptive.columns import Columns, Values, measure_columns
from swjax.two_sample.adaptive.mixture import NAMES
from swjax.two_sample.adaptive.pool import REFERENCE_ROWS

MIN_ROWS, MAX_COLUMNS = 10, 4096
_CATEGORY_CLASSES = 0, 16, 128, MAX_COLUMNS  # These let similar tables share compiled code.


@public
def init(key: jax.Array, reference: Data, *, alpha: Level, kinds: Kinds | None) -> SequentialState:
    key, (schema, pair, features) = check_key(key), Schema.fit(reference, kinds)
    size, dim = pair.rows.shape
    require(size >= MIN_ROWS, f"reference has {size} rows, but it needs at least {MIN_ROWS}.")
    require(
        dim <= MAX_COLUMNS,
        f"reference has {dim:,} columns, over the limit of {MAX_COLUMNS:,}. Test an embedding.",
    )
    pair = _some_rows(key, pair, min(size, REFERENCE_ROWS))
    capacity, (units, spreads) = capacity_for(len(pair.rows)), Units.fit(pair.rows, pair.offset)
    forms, columns = measure_columns(pair, features, capacity)
    heaping, watched = Heaping.fit(spreads, columns.distinct)
    values = pad_rows(pad_rows(units.apply(pair.rows, pair.offset), capacity).T, len(columns.units))
    mask, categories = pad_rows(pair.mask, capacity), _first_columns(schema.layout)
    views, bets, overlap, total = _fit(values, forms, columns, mask, categories, watched)

    one, zero = nan_unless(pair.valid, np.ones((), default_float())), np.int32(0)
    start = SequentialState(
        pvalue=one,
        evalue=one,
        reject=np.False_,
        n=zero,
        m=zero,
        looks=zero,
        overlaps=zero,
        view_pvalues=dict.fromkeys(NAMES, one),
        feature_pvalues=one * np.ones(len(features.kinds), default_float()),
        history=History.empty(default_float()),
        total=total,
        recent=heaping.nothing_recent(),
        fitted=Fitted(units, views, bets, overlap, heaping),
        schema=schema,
        alpha=alpha,
    )
    return as_result(start)


def _some_rows(key: jax.Array, pair: Pair, count: int) -> Pair:
    """So many of the rows in random order, since views are fitted to the first ones."""
    order = on_host(shuffle_order(key, pad_rows(pair.mask, capacity_for(len(pair.rows)))))[:count]
    return pair._replace(
        rows=gather(pair.rows, order), in_x=pair.in_x[:count], in_y=pair.in_y[:count]
    )


def _first_columns(layout: Layout) -> np.ndarray:
    """That of each category, and then -1 for padding."""
    firsts = [layout.owners.index(feature) for feature in layout.categories]
    room = next(own for own in _CATEGORY_CLASSES if own >= len(firsts))
    return np.array(firsts + [-1] * (room - len(firsts)), np.int32)


@compiled()
def _fit(
    values: Array, forms: Values, columns: Columns, mask: Array, categories: Array, watched: Array
) -> tuple[Views, Bets, Overlap, Total[Sums]]:
    views, stack, slices = Views.fit(values, jax.tree.map(jnp.transpose, forms), columns, mask)
    marks = Marks.of(categories, watched)
    bets = Bets.fit(stack, slices, mask, columns, marks)
    size, (dense, axes, _), shown = (
        len(bets.stakes),
        bets.axes.shape,
        len(values) + len(marks.views),
    )
    shapes = size, size, size, (dense, axes), (dense, axes, axes), (2, shown), ()
    zeros = Sums(*(jnp.zeros(shape, values.dtype) for shape in shapes))
    return views, bets, Overlap.fit(views.scores(values), mask), Total(zeros, zeros)
