"""How well a row can be assigned to its sample: a held-out AUC, from the adaptive test's slices."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, on_host, public
from swjax.core.numerics import Array, default_float
from swjax.core.powers import ratio
from swjax.core.randomness import Purpose, private_key
from swjax.core.sorting import runs
from swjax.core.xp import gather, total_by, unsort
from swjax.effects.boosting import fit_scores
from swjax.effects.copies import find_copies
from swjax.effects.interval import Interval, student_quantile, wilson_interval
from swjax.effects.resampling import centred, units_of
from swjax.effects.strata import Strata, deal_folds
from swjax.inputs import Data, Kinds, capacity_for, check_probability, pad_rows
from swjax.permutation.design import Design
from swjax.permutation.draws import shuffle_order
from swjax.permutation.layout import first_appearance
from swjax.permutation.plan import Plan, plan_samples
from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.algorithm import MAX_ROWS
from swjax.two_sample.adaptive.columns import Columns, Values, measure_columns
from swjax.two_sample.adaptive.state import arrange
from swjax.two_sample.adaptive.views import lookups

_FOLDS, _SMALL_STRATUM = 8, 64
MOST_ROWS = 8192
"""Of each sample. More would take memory for every slice, and hardly narrow the interval."""


class _Rows(NamedTuple):
    """What the design says of each row. ``unit``, ``group`` and ``mass`` are as in ``Units``."""

    in_x: jax.Array
    mass: jax.Array
    unit: jax.Array
    group: jax.Array
    strata: Strata


@public
def separability(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    confidence: ArrayLike = 0.95,
    design: Design | None = None,
    kinds: Kinds | None = None,
) -> Interval:
    """The chance that a classifier ranks a new row of x above a new row of y: its AUC.

    It has no units, and is 0.5 on average if the laws are equal. A better classifier may exist, so
    it is a lower bound on how separable they are, and cannot show that they are alike.

    Args:
        x, y: Arrays or tables, as for ``adaptive_test``. At most 8,192 random rows of each count.
        design: How the rows depend on each other. Each sample needs 20 independent units.
            Clusters may hold rows of both samples. Under strata, only rows of one are ranked
            against each other.
        kinds: What some columns hold, as for ``adaptive_test``.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 200, 3))
        >>> _, low, high = swjax.separability(jax.random.key(0), x, y + 0.7)
        >>> bool(0.7 < low < 0.8 < high < 0.9)
        True
    """
    confidence = check_probability("confidence", confidence)
    plan = plan_samples(key, x, y, design, "effect", tables=True, kinds=kinds, max_rows=MAX_ROWS)
    units, strata, valid = units_of(
        plan.layout, plan.pair.in_x, 1.0 if plan.weights is None else plan.weights
    )
    pair = plan.pair.only(units.mass > 0)
    rows = _Rows(pair.in_x, units.mass.astype(default_float()), units.unit, units.group, strata)
    if max(plan.sizes) > MOST_ROWS:
        kept, counted = _subsample(plan, rows)
        rows = _select(rows, kept, counted)
        chosen = gather(pair.rows, kept)
        pair = pair._replace(rows=chosen, in_x=rows.in_x, in_y=~rows.in_x).only(counted)
    capacity = capacity_for(len(pair.rows))
    original = find_copies(plan.key, pair, capacity)
    # Copies are screened as one row, or being repeated would itself tell the samples apart.
    distinct = (original == np.arange(capacity))[: len(pair.rows)]
    values, columns = measure_columns(
        pair.only(distinct), plan.features, capacity, serial=plan.design.serial
    )
    rows = jax.tree.map(lambda array: pad_rows(array, capacity), rows)
    stratified = plan.design.strata is not None
    found = _cross_validate(plan.key, values, columns, rows, original, stratified)
    auc, variance, fewest = on_host(found)

    # Wilson's interval for a share, with the count that gives this variance. The small terms
    # keep that count finite when the samples are perfectly separated.
    count = (auc * (1 - auc) + 1 / fewest) / (variance + 1 / fewest**2)
    limits = auc, *wilson_interval(auc, count, student_quantile(confidence, fewest - 1))
    return as_result(
        Interval(*(xp.where(valid & plan.valid, v.clip(0, 1), np.nan) for v in limits))
    )


def _subsample(plan: Plan, rows: _Rows) -> tuple[Array, Array]:
    """The places of some random rows of each sample, and which of them take part."""
    size, parts = len(rows.mass), []
    capacity = capacity_for(size)
    # A small stratum is taken whole, or few of its rows would have another to be ranked against.
    stratum = first_appearance(plan.layout.strata()[0][plan.layout.unit], rows.mass > 0)
    small = total_by(stratum, (rows.mass > 0).astype(np.int32))[stratum] <= _SMALL_STRATUM
    together = xp.where(small, stratum, np.arange(size, dtype=np.int32))
    by_row = (pad_rows(array, capacity) for array in (rows.mass > 0, together))
    order = on_host(shuffle_order(plan.key, *by_row))[:size]
    for own, count in zip((plan.pair.in_x, plan.pair.in_y), plan.sizes, strict=True):
        usable = gather(own & (rows.mass > 0), order.clip(max=size - 1))
        first = xp.argsort(~usable, stable=True)[: min(count, MOST_ROWS)]
        parts.append((order[first].clip(max=size - 1), usable[first]))
    kept, counted = map(xp.concatenate, zip(*parts, strict=True))
    return kept, counted


def _select(rows: _Rows, kept: Array, counted: Array) -> _Rows:
    """These rows alone, with each of their sets named by its first row."""
    in_x, mass, *sets = jax.tree.map(lambda array: gather(array, kept), rows)
    return _Rows(in_x, mass * counted, *jax.tree.map(lambda s: first_appearance(s, counted), sets))


@compiled("stratified")
def _cross_validate(
    key: jax.Array,
    values: Values,
    columns: Columns,
    rows: _Rows,
    original: jax.Array,
    stratified: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The mean held-out AUC, its variance, and how many units the smaller sample is worth."""
    fold, trains = _hold_out(private_key(key, Purpose.HOLD_OUT), original, rows)
    numbers = jnp.arange(len(fold), dtype=np.int32)
    order = shuffle_order(jax.random.fold_in(key, 1), rows.mass > 0, numbers)
    values = jax.tree.map(lambda array: array[original[order]], values)
    fold, trains, rows = jax.tree.map(lambda array: array[order], (fold, trains, rows))
    in_x, mass, unit, group, strata = rows
    state = arrange(Shuffled(values, mass > 0, unit, unit, mass), columns, len(columns.weights))

    # Copies must look the same, though only some lie among the reference rows. A lookup would find
    # them next to each other, so with any copies it is left out.
    ranked = state.ranked[:, jnp.argsort(order)[original[order]]]
    of_lookups = state.stack.lines_of(lookups.FAMILY)[:, None] & (original != numbers).any()
    state = state._replace(ranked=state.ranked.at[:, : len(order)].set(ranked * ~of_lookups))

    sides = jnp.stack([mass * in_x, mass * ~in_x])
    sides /= sides.sum(axis=1, keepdims=True)
    mass = sides.sum(axis=0)
    scores = fit_scores(state, in_x, mass * trains.T, strata if stratified else None)
    weight, placement = _placements(sides, scores[fold, numbers], fold, strata.block)
    auc = jnp.sum(weight * placement) / 2
    # A block's own AUC varies only if blocks are drawn whole, and each side carries half of that.
    (within,) = centred(placement[None], strata.block, weight)
    (between,) = centred((placement - within)[None], group, weight)
    by_unit = total_by(unit, weight * (within + between / 2))
    fewest = 1 / jax.vmap(lambda side: jnp.sum(total_by(unit, side) ** 2))(sides).max()
    # Each fold helps to fit the others' scores, which can double the variance.
    return auc, 2 * jnp.sum(by_unit**2) * fewest / (fewest - 1), fewest


def _hold_out(key: jax.Array, original: jax.Array, rows: _Rows) -> tuple[jax.Array, jax.Array]:
    """Each row's fold, and (N, folds) whether it helps to fit the scores of each."""
    mask, unit = rows.mass > 0, rows.strata.unit
    # A unit joins the fold of the first unit that it has a copy from.
    source = jax.ops.segment_min(jnp.where(mask, unit[original], len(unit)), unit, len(unit))
    fold = deal_folds(key, rows.strata, mask, _FOLDS)[source[unit]]
    # One that has copies from several cannot join them all, so those copies do not train.
    held = mask[:, None] & (fold[:, None] == np.arange(_FOLDS))
    return fold, total_by(original, held.astype(np.int32))[original] == 0


def _placements(
    sides: jax.Array, scores: jax.Array, fold: jax.Array, block: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each row's weight, and the share of its rivals that it is ranked rightly against.

    Its rivals are the other sample's rows in its fold and block. Each sample's weights sum to 1,
    and the weighted mean of its shares is the AUC.
    """
    in_x, mask = sides[0] > 0, sides.any(axis=0)
    contest = first_appearance(_FOLDS * block + fold, mask)
    totals = total_by(contest, sides.T)[contest].T
    shares = ratio(sides, totals)

    order = jnp.lexsort((scores, contest))
    opens = jnp.diff(contest[order], prepend=-1) != 0
    first, last = runs(opens | (scores[order] != jnp.roll(scores[order], 1)))
    ordered = shares[:, order]
    running = _running_sums(ordered, opens)
    below = unsort((running[:, last] + (running - ordered)[:, first]) / 2, jnp.stack([order] * 2))

    # The folds share their block's mass by how many pairs each compares.
    pairs = shares.sum(axis=0) * totals.prod(axis=0)
    weight = ratio(pairs, total_by(block, pairs)[block]) * total_by(block, sides.sum(axis=0))[block]
    return 2 * weight / weight.sum(), jnp.where(in_x, below[1], 1 - below[0])


def _running_sums(values: jax.Array, opens: jax.Array) -> jax.Array:
    """Cumulative sums of (k, N) values that start again wherever a run opens."""
    running = jnp.cumsum(values, axis=1)
    return running - (running - values)[:, runs(opens)[0]]
