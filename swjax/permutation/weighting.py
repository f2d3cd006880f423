"""Weighted rows: read them, and thin them to rows that are exchangeable under the null.

A row that is kept with a chance in proportion to its weight is a draw from the weighted law, as in
rejection sampling. So thinning is a mask, and serves every test and design.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.compilation import compiled, staged
from swjax.core.edge import on_host, require
from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.randomness import Purpose, private_key, random_uniform
from swjax.core.xp import gather
from swjax.inputs import (
    Data,
    capacity_for,
    pad_rows,
    read_array,
    read_columns,
    read_weights,
    require_same_order,
)
from swjax.inputs.tables import canonical
from swjax.permutation.design import Design, for_each_sample, is_name
from swjax.permutation.flattening import flattened
from swjax.permutation.ids import columns_repeating
from swjax.permutation.layout import first_appearance

# If fewer rows are kept, and a smaller share, the weights seen say too little of those not seen.
_FEWEST_KEPT, _LEAST_SHARE = 20, 0.4
_MOST_UNEXPLORED, _GAP = 0.2, 5
_BISECTIONS, _CUTS = 40, 33
_FARTHEST = 80  # A log ratio this far from the balance point settles a row's sample.


class Weighting(NamedTuple):
    """For the rows of x and then of y.

    Attributes:
        weights: Those that make the samples stand for one law, with a largest of 1 in each.
        mask: False for the rows that can take no part.
        valid: False if anything traced was bad.
    """

    weights: Array
    log_ratio: Array | None
    mask: Array
    valid: Array


class Tilt(NamedTuple):
    """Each row's log ratio, and the share of the tilted splits that put it in x."""

    log_ratio: Array
    share: Array


def columns_of_weights(design: Design, tables: Mapping[str, Data]) -> list[Hashable]:
    """The columns that hold the weights, and so are no features."""
    field = "weights" if design.log_ratio is None else "log_ratio"
    columns = []
    for (name, table), part in zip(
        tables.items(), for_each_sample(getattr(design, field)), strict=False
    ):
        if is_name(part):
            columns.append(part)
        elif part is not None:
            require_same_order({name: table, field: part})
            # A log ratio is a function of the row, and may well equal one of its features.
            if field == "weights":
                columns += columns_repeating(
                    field, [read_array(field, part).ravel()], {name: table}
                )
    return columns


def read_part(title: str, part: Any, name: str, table: Data) -> Data:
    """What the user gave for one sample, or the column that it names."""
    if not is_name(part):
        return part
    columns = read_columns(name, table)
    require(canonical(part) in columns, f"{title} names {part!r}, but {name} has no such column.")
    return columns[canonical(part)]


def read_weighting(
    design: Design, x: Data, y: Data, sizes: Sequence[int], where: Array | None
) -> Weighting:
    """The rows that ``where`` leaves out may have any weight."""
    field = "weights" if design.log_ratio is None else "log_ratio"
    where = np.ones(sum(sizes), bool) if where is None else where
    read: Any = read_weights if design.log_ratio is None else _read_log_ratio
    by_sample = zip("xy", (x, y), for_each_sample(getattr(design, field)), sizes, strict=True)
    values = xp.concatenate(
        [
            read(f"{field} for {name}", read_part(field, part, name, table), size, mask)
            for (name, table, part, size), mask in zip(
                by_sample, xp.split(where, [sizes[0]]), strict=True
            )
        ]
    )
    in_x = np.arange(len(values)) < sizes[0]
    if design.log_ratio is None:
        valid = ~xp.isnan(values).any()
        if design.paired:
            valid &= require_one_weight(values, np.arange(len(values)) % sizes[0], where)
        return Weighting(values, None, where & (values > 0), valid)

    valid = require(
        (xp.isfinite(values) | in_x).all(),
        "log_ratio is -inf at a row of y, which the null says cannot occur there. So either the "
        "samples differ, or the ratio is wrong.",
    )
    mask = where & xp.isfinite(values)
    valid &= require((mask & in_x).any(), "log_ratio is -inf at every row of x.")
    valid &= (values < np.inf).all()
    values = xp.where(mask, values - xp.where(mask & in_x, values, -np.inf).max(), 0)
    return Weighting(xp.where(in_x, xp.exp(xp.minimum(values, 0)), 1) * mask, values, mask, valid)


def _read_log_ratio(title: str, part: Data, size: int, mask: Array) -> Array:
    values = read_array(title, part)
    require(
        values.shape in [(size,), (size, 1)],
        f"{title} must have shape ({size},), not {values.shape}.",
    )
    values = xp.where(mask, values.ravel().astype(xp.finest_float(values)), 0)
    require(
        (values < np.inf).all(),
        lambda: f"{title} is missing or infinite in row {np.argmin(values < np.inf)}.",
    )
    return values


def chances_by_weight(
    weights: Array, members: Array, names: Sequence[str], rows: Array | None
) -> tuple[Array, Array]:
    """Each row's chance to be kept, and whether traced weights leave enough of (K, N) groups.

    Args:
        rows: Those to flatten the weights by, or None if the rows are kept in pairs or clusters.
    """
    own = weights * members
    valid: Array = np.True_
    if rows is not None:
        own, predicted = flattened(rows, weights, members)
        for name, logs, inside in zip(names, predicted, members, strict=True):
            valid &= _require_explored(name, logs, inside, weights * (members & ~inside))
    own = ratio(own, own.max(axis=1, keepdims=True))
    for name, chances, inside in zip(names, own, members, strict=True):
        valid &= require(
            chances.sum() >= xp.minimum(_FEWEST_KEPT, _LEAST_SHARE * inside.sum()),
            lambda name=name, chances=chances: (  # type: ignore[misc]
                f"The weights of {name} are too uneven for a test, or the samples hardly overlap: "
                f"thinning would keep about {chances.sum():.0f} rows, and needs {_FEWEST_KEPT}. "
                "Draw more rows, or give log_ratio if it is known at all rows."
            ),
        )
    return own.sum(axis=0), valid


def _require_explored(name: str, logs: Array, own: Array, others: Array) -> Array:
    """Refuse if much of another sample lies where this one's log weights would be far above any
    that it has. Such rows cannot be compared, and a test of the rest would look reassuring.

    Args:
        others: (K, N) the other samples' weights.
    """
    ordered = xp.sort(xp.where(own, logs, np.inf))
    middle, top = ordered[(own.sum() - 1) // 2], ordered[own.sum() - 1]
    is_beyond = logs > top + xp.maximum(2 * (top - middle), _GAP)
    share = ratio(1.0 * (others * is_beyond).sum(axis=1), others.sum(axis=1)).max()
    return require(
        share < _MOST_UNEXPLORED,
        lambda: (
            f"{share:.0%} of the other sample lies far beyond all the rows of {name}, in the "
            "direction in which the weights rise, so they hardly overlap there. Either they "
            f"differ, or {name} has missed that part of its target."
        ),
    )


def require_one_weight(weights: Array, pairs: Array, mask: Array) -> Array:
    """A pair is kept or dropped whole, which is right only if its rows have one weight."""
    return require(
        (~mask | (abs(weights - gather(weights, first_appearance(pairs, mask))) <= 1e-5)).all(),
        "Paired rows need the same weight. Give each pair's weight for all of its rows.",
    )


def tilt_of(log_ratio: Array, in_x: Array, in_y: Array) -> tuple[Tilt, Array]:
    """The tilt, and whether a traced one leaves any doubt about which rows are in x."""
    tilt, n, m = _balance(log_ratio, in_x | in_y, in_x.sum()), in_x.sum(), in_y.sum()
    valid = _require_explored("x", log_ratio, in_x, in_y[None])
    return tilt, valid & require(
        xp.sum(tilt.share * (1 - tilt.share)) >= xp.minimum(2, 0.5 / (1 / n + 1 / m)),
        "The samples hardly overlap in log_ratio, so no weighting of x can stand for y, and "
        "there is nothing to compare. Either they differ grossly, or x needs more rows.",
    )


@staged()
def _balance(log_ratio: Array, mask: Array, n: Array) -> Tilt:
    """With the constant at which the shares add up to n. Nothing here depends on the labels."""

    def tilt_at(centre: Array) -> Tilt:
        centred = xp.clip(log_ratio - centre, -_FARTHEST, _FARTHEST) * mask
        return Tilt(centred, mask / (1 + xp.exp(centred)))

    def halve(state: tuple) -> tuple:
        turn, low, high = state
        middle = low / 2 + high / 2
        is_under = tilt_at(middle).share.sum() < n
        return turn + 1, xp.where(is_under, middle, low), xp.where(is_under, high, middle)

    # The constant lies near the value that n rows are under.
    guess = xp.sort(xp.where(mask, log_ratio, np.inf))[n - 1 + np.arange(2)].mean()
    start = np.int32(0), guess - _FARTHEST, guess + _FARTHEST
    return tilt_at(xp.while_loop(lambda state: state[0] < _BISECTIONS, halve, start)[1])


@staged()
def chances_by_ratio(tilt: Tilt, in_x: Array, mask: Array) -> Array:
    """Chances that cancel the ratio: x is thinned below a cut, and y above it.

    The cut is the one that promises the smallest standard error, judged without the labels.
    """
    ordered = xp.sort(xp.where(mask, tilt.log_ratio, np.inf))
    cuts = ordered[(np.linspace(0, 1, _CUTS) * (mask.sum() - 1)).astype(np.int32)]

    def chances(cut: Array, is_x: Array) -> Array:
        return xp.exp(xp.minimum((tilt.log_ratio - cut) * (2 * is_x - 1), 0))

    def variance(cut: Array) -> Array:
        of_x, of_y = tilt.share * chances(cut, 1), (mask - tilt.share) * chances(cut, 0)
        return 1 / (of_x.sum() + 1e-9) + 1 / (of_y.sum() + 1e-9)

    return chances(cuts[xp.map_stacked(variance, cuts).argmin()], in_x)


def thin(key: jax.Array, chances: Array, mask: Array, unit: Array | None) -> Array:
    """The rows to keep. Those of one unit, such as a cluster, share one draw."""
    counter = xp.cumsum(mask, dtype=np.int32)
    counter = counter if unit is None else gather(counter, first_appearance(unit, mask))
    draws = on_host(_uniforms(key, pad_rows(counter, capacity_for(len(mask)))))
    return mask & (draws[: len(mask)] < chances)


@compiled()
def _uniforms(key: jax.Array, counter: Array) -> jax.Array:
    return random_uniform(private_key(key, Purpose.THINNING), counter, 0)
