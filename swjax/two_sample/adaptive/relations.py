"""From the slices that the test flagged to the report's tables of counts, in the user's units."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.edge import on_host
from swjax.core.numerics import Array, default_float
from swjax.core.powers import ratio
from swjax.core.xp import gather, matmul, sort_with_order, unsort
from swjax.inputs import Features, pad_rows
from swjax.permutation.engine import prepare
from swjax.permutation.plan import Plan
from swjax.report.levels import NAME_BYTES, spell
from swjax.report.relations import KINDS, MOST_RELATIONS, Relations, Tables, tabulate
from swjax.report.study import Study, in_safe_units
from swjax.two_sample.adaptive.columns import Values, measure_columns
from swjax.two_sample.adaptive.details import Details
from swjax.two_sample.adaptive.pool import mean_over, standardise
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.statistic import Adaptive
from swjax.two_sample.adaptive.views import FAMILIES, residuals

# A prediction depends on a column if it moves by this many deviations for each of the column's.
_RELIANCE = 0.08
_WORTH_TABLES = 0.2  # A summary may ask for a larger level than the test's, up to this.


Fitted: TypeAlias = tuple[Values, State, Array]
"""A test's columns, its views as they were fitted, and the order that those have the rows in."""


def describe_relations(
    plan: Plan,
    study: Study,
    details: Details,
    pvalues: Array,
    of_features: Array,
    fitted: Fitted | None,
) -> Relations:
    """The clearest few, from the p-values of each kind's best slice and those of the features."""
    features, size = plan.features, len(plan.pair.rows)
    columns, _, scores = map(np.asarray, details.relations)
    columns = np.where(columns < 0, columns[:, :1], columns).clip(max=len(features.owners) - 1)
    owners = features.owners.clip(0)
    of_columns = features.largest(details.by_column)[owners[columns]]
    pvalues = np.where(scores > of_columns.max(axis=1) + 1, pvalues, 1)
    kinds = np.lexsort((-scores, pvalues))[:MOST_RELATIONS]
    columns, pvalues = columns[kinds], pvalues[kinds]
    if not pvalues[0] <= max(plan.alpha, _WORTH_TABLES):
        labels, empty = (
            np.zeros((*columns.shape, NAME_BYTES), np.uint8),
            Tables.empty(len(study.members)),
        )
        return Relations(kinds, columns, labels, 0 * pvalues + 1, pvalues, pvalues < 0, empty)

    # A pair of which one column marks gaps is better said as gaps that follow the other.
    is_gap = features.marks_gaps()[columns[:, :2]] & (kinds == KINDS.index("pair"))[:, None]
    columns = np.where(is_gap[:, 1:], columns[:, [1, 0, 1]], columns)
    kinds = np.where(is_gap.any(axis=1), KINDS.index("gaps"), kinds)

    def is_of(*names: str) -> Array:
        return gather(np.isin(KINDS, names), kinds)[:, None]

    values, state, order = fitted or _fit_again(plan)
    by_column = plan.pair.rows.T.astype(np.float64, copy=False)
    own, unit = in_safe_units(gather(by_column, columns[:, :2].ravel()), plan.pair.mask)
    own = pad_rows(own.T, len(order), default_float()).T.reshape(len(kinds), 2, -1)
    members = pad_rows(study.members.T, len(order)).T
    found: tuple
    if len(owners) > 1:
        found = on_host(_residuals(state, order, columns[:, 0], own, members))
    else:  # A lone column has no other to predict it.
        found = own[:, 0], own[:, 0], np.zeros((len(kinds), 1)), columns[:, 0]
    left, unlike, reliance, of_subgroup = found
    reliance = reliance[:, : len(owners)]
    partners = np.where(
        is_of("residual") & (np.arange(3) == 1), reliance.argmax(1)[:, None], columns
    )
    partners = np.where(is_of("subgroup") & (np.arange(3) == 1), of_subgroup[:, None], partners)
    partners = partners.clip(max=len(owners) - 1)
    shown = gather(by_column, partners) + gather(plan.pair.offset, partners)[..., None]

    def marks(form: Array) -> Array:
        return gather(form[:size].T, columns[:, 0]).astype(shown.dtype)

    line = np.where(is_of("lookup"), unlike, left)[:, :size] * unit[::2]
    line, in_percent = _in_percent(line, shown[:, 0], plan.pair.mask, is_of("residual", "subgroup"))
    line = np.where(is_of("residual", "subgroup", "lookup"), line, shown[:, 0])
    line = np.where(is_of("round"), marks(values.is_round), line)
    line = np.where(is_of("repeats"), np.expm1(marks(values.repeats)).round(), line)

    named = (partners[..., None] == np.arange(len(owners))).any(axis=1)
    relied_on = named | (is_of("residual", "subgroup") & (reliance > _RELIANCE))
    relied_on = features.largest(relied_on.T * 1).T > 0
    known = _complete_rows(features, partners, relied_on & (of_features <= _WORTH_TABLES), size)
    return Relations(
        kinds=kinds,
        features=gather(owners, partners),
        labels=gather(spell(_labels_of(plan)), partners),
        pvalues=pvalues,
        alone=np.where(relied_on, of_features, 1).min(axis=1),
        in_percent=in_percent[:, 0],
        tables=tabulate(shown, line, gather(values.scores[:size].T, partners), known, study),
    )


def _in_percent(left: Array, values: Array, mask: Array, allowed: Array) -> tuple[Array, Array]:
    """Residuals as percentages, if they grow with a positive column, and (R, 1) whether they do."""
    positive = ((values > 0) & (values - left > 0) | ~mask).all(axis=1, keepdims=True)
    predicted = np.where(positive & mask, values - left, 1)
    relative = left / predicted
    # Laplace's law fits one form better than the other if the typical residual is smaller in it.
    typical = np.exp(np.log(predicted).sum(axis=1, keepdims=True) / mask.sum())
    absolute, scaled = (
        (abs(a) * mask).sum(axis=1, keepdims=True) for a in (left, relative * typical)
    )
    in_percent = allowed & positive & (scaled < 0.95 * absolute)
    return np.where(in_percent, 100 * relative, left), in_percent


def _complete_rows(features: Features, columns: Array, changed: Array, size: int) -> Array:
    """(R, N) the rows with no stand-in for a gap: in these columns, or in a changed predictor."""
    known = np.ones((len(columns), size), bool)
    if not features.gaps:
        return known
    places, gaps = np.array([*features.gaps]), np.stack([*features.gaps.values()])
    owned = gather(features.owners, columns)[..., None] == places
    is_filled = (owned & gather(features.is_value, columns)[..., None]).any(axis=1)
    unusable = is_filled | (changed[:, places] & ~owned.any(axis=1))
    return matmul(unusable.astype(np.float32), gaps.astype(np.float32)) == 0


def _labels_of(plan: Plan) -> list[str]:
    """The name of each column that is only a part of its feature, and otherwise nothing."""
    features, names = plan.features, plan.pair.names
    is_whole = features.is_value & (np.array(features.kinds)[features.owners] != "vector")
    return ["" if whole or names is None else str(names[k]) for k, whole in enumerate(is_whole)]


def _fit_again(plan: Plan) -> Fitted:
    """The views as a traced call fitted them. They are too large for its result to keep."""
    values, columns = measure_columns(
        plan.pair, plan.features, plan.capacity, serial=plan.design.serial
    )
    prepared = prepare(
        plan, Adaptive.for_pairs([plan.pair], plan.scheme).merging(plan.pair), values, columns
    )
    return values, prepared.state, prepared.order


@compiled()
def _residuals(
    state: State, order: Array, targets: Array, values: Array, members: Array
) -> tuple[jax.Array, ...]:
    """For (R, 2, N) values of targets and keys: each target less what the other columns predict,
    and less the target of its neighbours by the key; (R, D) how the former leans on each
    column; and the column in a band of which it differs most between the (K, N) ``members``."""
    size, mask = len(order), state.mask[: len(order)]
    own, keys = values[:, 0, order], values[:, 1, order]
    fitted = state.stack.states[FAMILIES.index(residuals.FAMILY)]
    places = (state.core == targets[:, None]).argmax(axis=1)
    forms, left, reliance = residuals.predictions(fitted, state.rows, places)
    forms, last = forms[:, :size], mask.sum(dtype=np.int32) - 1

    # A model's form rises with the values, so one order serves to map a prediction back to them.
    rising = sort_with_order(jnp.where(mask, own, jnp.inf))[1][:, jnp.arange(size).clip(max=last)]
    knots = (jnp.take_along_axis(array, rising, axis=1) for array in (forms, own))
    predicted = jax.vmap(jnp.interp)(forms - left[:, :size], *knots)

    by_key = jnp.argsort(jnp.where(mask, keys, jnp.inf), axis=1, stable=True)
    beside = (jnp.arange(size) + np.array([[-1], [1]])) % (last + 1)
    ordered = jnp.take_along_axis(own, by_key, axis=1)
    before, after = jnp.unstack(ordered[:, None] - ordered[:, beside], axis=1)
    unlike = unsort(jnp.where(abs(before) < abs(after), before, after), by_key)

    both = jnp.stack([own - predicted, unlike])[..., jnp.argsort(order)]
    spread_out = jnp.zeros((len(targets), state.rows.values.scores.shape[0]), reliance.dtype)
    of_subgroup = _subgroup_columns(
        state, left[:, :size], members[:, order], fitted.models.own[places]
    )
    return *both, spread_out.at[:, state.core].set(reliance), of_subgroup


def _subgroup_columns(state: State, left: Array, members: Array, is_own: Array) -> jax.Array:
    """The test looks in only some subgroups, so it may have flagged a stand-in for the real one."""
    mask = members.any(axis=0)
    signs = jnp.tanh(left / (mean_over(mask, abs(left)) + 1e-12))[:, None]
    centres = ratio(
        jnp.sum(signs * members, axis=2, keepdims=True), members.sum(axis=1, keepdims=True)
    )
    contrasts = (signs - jnp.sum(centres * members, 1, keepdims=True)) * (
        members - mean_over(mask, members * 1.0)
    )
    bands = standardise(
        residuals.bands_of(state.rows.values.scores[state.core, : len(mask)]), mask
    )[0]
    scores = jnp.sum(matmul(contrasts * mask, bands.T) ** 2, axis=1).reshape(
        len(left), -1, len(state.core)
    )
    return state.core[jnp.argmax(scores.max(axis=1) * (1 - is_own[:, : len(state.core)]), axis=1)]
