"""The gate of the posterior test: each case's truth and draws on one scale, and what it was given.

Nothing here but the ranks tells the truth from the draws, not even by its rounding.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from swjax.core import xp
from swjax.core.edge import require
from swjax.core.numerics import Array, default_float
from swjax.core.powers import ratio
from swjax.core.sorting import normal_scores, sort_values
from swjax.core.xp import sort_with_order
from swjax.inputs import (
    Data,
    Kinds,
    Sample,
    capacity_for,
    pad_rows,
    read_array,
    read_samples,
    read_tables,
)
from swjax.inputs.containers import collect, leaves, open_container
from swjax.inputs.rounding import at_precision
from swjax.two_sample.adaptive.columns import score_columns

MOST_PARAMETERS = 128


class Cases(NamedTuple):
    """For n cases of d parameters, padded with cases whose values are all equal.

    Attributes:
        values: (n, d, K + 1) the truth and then the draws, from 0 to 1 in each case.
        centres: (n, d) normal scores, among the cases, of those values' mean.
        given: (n, columns) normal scores of what the posteriors were given.
    """

    values: Array
    centres: Array
    given: Array
    mask: Array


class Ranks(NamedTuple):
    """(n, d) how many draws lie below each truth, and how many equal it."""

    below: Array
    ties: Array


class Reading(NamedTuple):
    """The cases, the names of their parameters and of the columns of ``given``, and whether traced
    ones were finite."""

    cases: Cases
    ranks: Ranks
    parameters: tuple[Hashable, ...] | None
    inputs: tuple[Hashable, ...] | None
    valid: Array


def read_cases(truths: Data, draws: Data, given: Data, kinds: Kinds | None) -> Reading:
    truths = collect("truths", truths)
    (truth,) = read_samples({"truths": truths})
    count, dim = truth.high.shape
    require(
        dim <= MOST_PARAMETERS,
        f"There are {dim:,} parameters, over the limit of {MOST_PARAMETERS}. Test some of them, "
        "or the same summaries of the truths and of the draws.",
    )
    truth, drawn = read_samples({"truths": truths, "draws": _one_row_a_draw(draws, count)})
    size, eps = len(drawn.high) // count, np.maximum(truth.eps, drawn.eps)
    valid = _require_finite("truths", truth, 1) & _require_finite("draws", drawn, size)
    # A value that both hold must tie, however each stores it.
    coarser = (truth.eps != drawn.eps) & (eps > np.finfo(np.float64).eps)

    def of_block(own: slice) -> tuple[Array, Array, Ranks]:
        parts = (_by_case(sample, count)[own] for sample in (truth, drawn))
        values = xp.concatenate(list(parts), axis=1, dtype=xp.finest_float(truth, drawn))
        if coarser.any():
            values = xp.where(coarser, at_precision(values, np.where(coarser, eps, 1)), values)
        return _scaled(values.swapaxes(1, 2))

    values, centres, ranks = xp.by_blocks(of_block, count, size * dim, (truth, drawn))
    centres = normal_scores(*sort_with_order(centres.T)).T
    inputs, names, finite = _read_given(given, kinds, count)
    capacity = capacity_for(count)
    padded = (pad_rows(own, capacity, default_float()) for own in (values, centres, inputs))
    cases = Cases(*padded, np.arange(capacity) < count)  # type: ignore[call-arg]
    return Reading(cases, ranks, truth.names or drawn.names, names, valid & finite)


def _one_row_a_draw(draws: Data, count: int) -> Data:
    def flattened(title: str, part: Data) -> Array:
        array = read_array(title, part)
        if array.ndim < 2 or len(array) != count or not array.shape[1]:
            swapped = " Swap its first two axes." * (array.shape[1:2] == (count,))
            raise ValueError(
                f"{title} must be shaped (cases, draws, ...), with the {count:,} cases of truths "
                f"and at least one draw, but its shape is {array.shape}.{swapped}"
            )
        return array.reshape(count * array.shape[1], *array.shape[2:])

    opened = open_container("draws", draws)
    if not isinstance(opened, dict):
        return flattened("draws", draws)
    return {name: flattened(f"draws[{name!r}]", part) for name, part in leaves("draws", opened, ())}


def _require_finite(name: str, sample: Sample, rows_in_case: int) -> Array:
    finite = xp.isfinite(sample.high).all(axis=1)
    return require(
        finite.all(),
        lambda: (
            f"{name} has a NaN or an infinite value in case {finite.argmin() // rows_in_case}."
            " Mend that fit. A case may be left out only for a reason that ignores its truth."
        ),
    )


def _by_case(sample: Sample, count: int) -> Array:
    return sample.high.reshape(count, -1, sample.high.shape[1])


def _scaled(values: Array) -> tuple[Array, Array, Ranks]:
    """(cases, d, K + 1) values from 0 to 1, with their means, and the truths' ranks."""
    truth, draws = values[..., :1], values[..., 1:]
    ranks = Ranks(*(own.sum(axis=2, dtype=np.int32) for own in (draws < truth, draws == truth)))
    # Sums over sorted values round alike whichever is the truth. Halves cannot overflow.
    ordered = sort_values(values) / 2
    low, span = ordered[..., :1], ordered[..., -1:] - ordered[..., :1]
    centres = low[..., 0] + span[..., 0] * ratio(ordered - low, span).mean(axis=2)
    scaled = ratio(values / 2 - low, span).astype(default_float())
    return scaled, centres, ranks


def _read_given(given: Data, kinds: Kinds | None, count: int) -> tuple[Array, tuple | None, Array]:
    if given is None:
        require(kinds is None, "kinds describes the columns of given, which is missing.")
        return np.zeros((count, 0)), None, np.True_
    tables = read_tables({"given": given}, kinds=kinds)
    require(
        tables.sizes == (count,),
        f"given must have a row for each of the {count:,} cases, but has {tables.sizes[0]:,}.",
    )
    pair, features = tables.encode()
    used = int(np.sum(features.owners >= 0))
    return (
        score_columns(pair, count)[:, :used],
        features.names and (pair.names or ())[:used],
        pair.valid,
    )
