"""How well a row can be assigned to its sample: a held-out AUC, from the adaptive test's slices."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.effects.boosting import fit_scores
from swjax.effects.interval import Interval, student_quantile, wilson_interval
from swjax.effects.resampling import Units, total_by, units_of
from swjax.inputs import Data, as_result, capacity_for, check_probability, on_host, pad_rows
from swjax.numerics import default_float, is_traced, namespace, standard_promotion
from swjax.permutation.batches import shuffle_order
from swjax.permutation.design import Design
from swjax.permutation.draws import random_order
from swjax.permutation.plan import Plan, plan_samples
from swjax.permutation.statistic import Shuffled
from swjax.randomness import Purpose, private_key
from swjax.sorting import sort_with_order, tie_groups, unsort
from swjax.two_sample.adaptive.algorithm import MAX_ROWS
from swjax.two_sample.adaptive.screening import Screened, screen
from swjax.two_sample.adaptive.state import arrange

_FOLDS = 8
MOST_ROWS = 8192
"""Of each sample. More would take memory for every slice, and hardly narrow the interval."""


@standard_promotion
def separability(
    key: jax.Array, x: Data, y: Data, *, confidence: ArrayLike = 0.95, design: Design | None = None
) -> Interval:
    """The chance that a classifier ranks a new row of x above a new row of y: its AUC.

    It has no units, and is 0.5 on average if the laws are equal. A better classifier may exist, so
    it is a lower bound on how separable they are, and cannot show that they are alike.

    Args:
        x, y: Arrays or tables, as for ``adaptive_test``. At most 8,192 random rows of each count.
        design: How the rows depend on each other. Each sample needs 20 independent units.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 200, 3))
        >>> _, low, high = swjax.separability(jax.random.key(0), x, y + 0.7)
        >>> bool(0.7 < low < 0.8 < high < 0.9)
        True
    """
    confidence = check_probability("confidence", confidence)
    plan = plan_samples(key, x, y, design, tables=True, max_rows=MAX_ROWS)
    units, valid = units_of(plan.layout, plan.pair.in_x)
    pair, in_x = plan.pair, plan.pair.in_x
    if max(plan.sizes) > MOST_ROWS:
        kept, counted = _subsample(plan, units)
        xp = namespace(kept, pair.rows)
        in_x, rows = xp.asarray(in_x)[kept], xp.asarray(pair.rows)[kept]
        pair = pair._replace(rows=rows, in_x=in_x, in_y=~in_x).only(counted)
        units = _renumbered(units, kept, counted)
    capacity = capacity_for(len(pair.rows), plan.plain)
    columns, screened = screen(pair, plan.features, capacity)
    units, in_x = units.padded(capacity, default_float()), pad_rows(in_x, capacity)
    auc, variance, fewest = on_host(_cross_validate(plan.key, columns, screened, in_x, units))

    # Wilson's interval for a share, with the count that gives this variance. The small terms
    # keep that count finite when the samples are perfectly separated.
    xp = namespace(auc, confidence, valid, plan.valid)
    count = (auc * (1 - auc) + 1 / fewest) / (variance + 1 / fewest**2)
    limits = auc, *wilson_interval(auc, count, student_quantile(confidence, fewest - 1))
    return as_result(
        Interval(*(xp.where(valid & plan.valid, v.clip(0, 1), xp.nan) for v in limits))
    )


def _subsample(plan: Plan, units: Units) -> tuple[Any, Any]:
    """The places of some random rows of each sample, and which of them take part."""
    size, parts = len(units.unit), []
    capacity = capacity_for(size, plan.plain)
    together = units.unit if plan.design.paired else np.arange(size, dtype=np.int32)
    by_row = (pad_rows(array, capacity) for array in (units.mass > 0, together))
    order = on_host(shuffle_order(plan.key, *by_row))[:size]
    xp = namespace(order, plan.pair.in_x)
    for own, count in zip((plan.pair.in_x, plan.pair.in_y), plan.sizes, strict=True):
        usable = xp.asarray(own & (units.mass > 0))[order.clip(max=size - 1)]
        first = xp.argsort(~usable, stable=True)[: min(count, MOST_ROWS)]
        parts.append((order[first].clip(max=size - 1), usable[first]))
    kept, counted = map(xp.concatenate, zip(*parts, strict=True))
    return (kept, counted) if is_traced(kept) else (kept[counted], counted[counted])


def _renumbered(units: Units, kept: Any, counted: Any) -> Units:
    """The units of these rows, under numbers that are fewer than the rows."""
    xp = namespace(units, kept)
    unit, mass = (xp.asarray(part)[kept] for part in (units.unit, units.mass))
    ordered = xp.sort(unit)
    opens = tie_groups(ordered)[0] == xp.arange(len(unit))
    first, size = (xp.asarray(part)[ordered] * opens for part in (units.first, units.size))
    return Units(xp.searchsorted(ordered, unit).astype(np.int32), first, size, mass * counted, unit)


@jax.jit
def _cross_validate(
    key: jax.Array, columns: Any, screened: Screened, in_x: jax.Array, units: Units
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The mean held-out AUC, its variance, and how many units the smaller sample is worth."""
    # The units of each cell are dealt to the folds in turn, so that every fold has both samples.
    numbers = jnp.arange(len(in_x), dtype=np.int32)
    cell = jnp.where(units.size > 0, units.first, np.iinfo(np.int32).max)
    dealt = random_order(private_key(key, Purpose.HOLD_OUT), cell, numbers)
    fold = unsort(numbers[None] % _FOLDS, dealt[None])[0][units.unit]
    order = shuffle_order(jax.random.fold_in(key, 1), units.mass > 0, numbers)
    by_row = columns, in_x, fold, units.unit, units.mass
    columns, in_x, fold, unit, mass = jax.tree.map(lambda array: array[order], by_row)
    state = arrange(Shuffled(columns, mass > 0, unit, unit, mass), screened, stratified=False)

    sides = jnp.stack([mass * in_x, mass * ~in_x])
    sides /= sides.sum(axis=1, keepdims=True)
    held = fold == np.arange(_FOLDS)[:, None]
    scores = fit_scores(state, in_x, sides.sum(axis=0) * ~held)
    aucs, influences, shares = jax.vmap(partial(_auc, sides))(scores, held)
    shares /= shares.sum()
    by_unit = total_by(unit, (shares[:, None] * influences).sum(axis=0))
    fewest = 1 / jax.vmap(lambda side: jnp.sum(total_by(unit, side) ** 2))(sides).max()
    # Each fold helps to fit the others' scores, which can double the variance.
    return jnp.sum(shares * aucs), 2 * jnp.sum(by_unit**2) * fewest / (fewest - _FOLDS), fewest


def _auc(sides: jax.Array, scores: jax.Array, held: jax.Array) -> tuple[jax.Array, ...]:
    """One fold's AUC, what each row adds to its error, and the fold's weight."""
    totals = jnp.sum(sides * held, axis=1, keepdims=True)
    ordered, order = sort_with_order(scores + 0.0)
    masses = (sides * held / jnp.where(totals > 0, totals, 1))[:, order]
    (first, last), running = tie_groups(ordered), jnp.cumsum(masses, axis=1)
    below = (running[:, last] + (running - masses)[:, first]) / 2
    auc = jnp.sum(masses[0] * below[1])
    influence = masses[0] * (below[1] - auc) + masses[1] * (1 - below[0] - auc)
    return auc, unsort(influence[None], order[None])[0], totals.prod()
