"""All that the adaptive test learns from the pool before the engine takes over.

A plain call does this in NumPy, so it compiles nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.blas import one_blas_thread
from swjax.inputs import Features, Pair, pad_rows
from swjax.numerics import default_float, namespace
from swjax.two_sample.adaptive.columns import Columns, measure_columns
from swjax.two_sample.adaptive.heaps import Heaps, find_heaps, heap_slices
from swjax.two_sample.adaptive.relations import Relations, find_relations, reference_rows


class Screened(NamedTuple):
    """What is known of the columns.

    Attributes:
        units: (d,) what turns balanced columns into raw ones.
        column_prior: Weights that sum to 1 over the features' columns, and over each own view's.
    """

    units: Any
    column_prior: Any
    relations: Relations
    heaps: Heaps


@one_blas_thread()
def screen(
    pair: Pair, features: Features, capacity: int, own: Sequence[Pair] = ()
) -> tuple[tuple[Any, Any, Any], Screened]:
    """The arrays that have a row for each row, padded to ``capacity``, and the rest.

    The first two are the ``Columns`` of the pair and then of its ``own`` views.
    """
    columns, units = measure_columns(pair, capacity)
    xp, scores = namespace(columns), columns.scores[: len(pair.rows)]
    places, counted = reference_rows(scores, pair.real)
    reference = scores[places].T
    relations = find_relations(reference, counted, features.families())
    kept = relations.columns
    values = (pair.rows[places][:, kept] + xp.asarray(pair.offset)[kept]).T
    heaps = find_heaps(values, reference[kept], counted)
    chosen = kept[heaps.columns]
    values = pair.rows[:, chosen] + xp.asarray(pair.offset)[chosen]
    heaped = heap_slices(heaps, values.T, scores[:, chosen].T, pair.real)

    if own:
        parts = [columns, *(measure_columns(viewed, capacity)[0] for viewed in own)]
        columns = Columns(*(namespace(parts).hstack(form) for form in zip(*parts, strict=True)))
    even = (np.full(viewed.rows.shape[1], 1 / viewed.rows.shape[1]) for viewed in own)
    screened = Screened(units, np.concatenate([features.shares(), *even]), relations, heaps)
    return (*columns, pad_rows(heaped.T, capacity)), jax.tree.map(_narrow, screened)


def _narrow(array: Any) -> Any:
    return array.astype(default_float() if array.dtype.kind == "f" else np.int32)
