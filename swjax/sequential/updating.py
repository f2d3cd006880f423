"""One look: add a batch to the sums, a chunk of rows at a time, and weigh the evidence."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import bind, compiled
from swjax.core.driver import fold
from swjax.core.edge import nan_unless, on_host, public, require
from swjax.core.numerics import Array
from swjax.core.platforms import sized
from swjax.core.xp import gather, total_by
from swjax.inputs import Data, Kinds, in_chunks_of_rows, pad_rows
from swjax.sequential.bets import VIEWS, Bets
from swjax.sequential.evidence import Grouping, Moments, Sums, Total
from swjax.sequential.heaping import mark_heaps
from swjax.sequential.record import Fitted, Level
from swjax.sequential.state import SequentialState, check_state
from swjax.two_sample.adaptive.mixture import NAMES

_NAME_OF_VIEW = np.array([NAMES.index(view.name) for view in VIEWS], np.int32)
# The most rows in a chunk on a CPU and on an accelerator, and the most values in its slices.
_CHUNK_ROWS, _CHUNK_VALUES = (256, 4096), 2**26


class _Parts(NamedTuple):
    """What some rows add to a batch's moments, and how many of them are the reference's."""

    moments: Moments
    copies: jax.Array


@public
def update(
    state: SequentialState,
    x: Data,
    y: Data,
    *,
    where: tuple[Data, Data] | None,
    alpha: Level,
    kinds: Kinds | None,
) -> SequentialState:
    require(
        check_state(state).alpha == alpha,
        f"state began at alpha={state.alpha:g}, but this test has alpha={alpha:g}. Use "
        f"sequential_test(alpha={state.alpha:g}).",
    )
    state.schema.require_kinds(kinds)
    if (batch := state.schema.read(x, y, where)) is None:
        return state
    (pair, novelty), fitted = batch, state.fitted
    dim, members = len(fitted.views.columns.values), pair.members()
    units, heaping, recent = on_host((fitted.units, fitted.heaping, state.recent))
    values = xp.where(pair.mask[:, None], units.apply(pair.rows, pair.offset), 0)
    heaps, recent = mark_heaps(heaping, recent, pair.given, values, members)
    spare = state.total.sums.means.shape[1] - dim - len(heaps)
    marks = xp.concatenate([pad_rows(novelty.T, spare), heaps], dtype=values.dtype)
    by_row = pad_rows(values.T, dim).T, marks.T, members.T
    most = min(sized(*_CHUNK_ROWS), _CHUNK_VALUES // len(fitted.bets.stakes))
    chunks = tuple(in_chunks_of_rows(own, most) for own in by_row)
    sizes = members.sum(axis=1, dtype=np.int32)
    parts = fold(bind(_add_chunk, fitted, sizes), _no_parts(state.total.sums), chunks).sums

    owners = pad_rows(np.array(state.schema.layout.owners).clip(0), dim, np.int32)
    # A program would copy what it passes through, and be compiled again for each schema.
    fixed: dict[str, Any] = {"fitted": fitted, "schema": state.schema, "alpha": alpha}
    blanks: dict[str, Any] = dict.fromkeys(fixed)
    changing = state._replace(recent=recent, **blanks)
    level = xp.asarray(alpha, values.dtype)
    return _look(changing, fitted, parts, sizes, owners, level, pair.valid)._replace(**fixed)


@compiled()
def _no_parts(like: Sums) -> Total[_Parts]:
    shapes = [(*like.gaps.shape, 2), like.gaps.shape, (*like.vectors.shape, 2)]
    shapes += [like.matrices.shape, like.means.shape[::-1], ()]
    *moments, copies = (jnp.zeros(shape, like.gaps.dtype) for shape in shapes)
    zeros = _Parts(Moments(*moments), copies)
    return Total(zeros, zeros)


@compiled()
def _add_chunk(
    fitted: Fitted,
    sizes: Array,
    total: Total[_Parts],
    values: Array,
    marks: Array,
    members: Array,
) -> Total[_Parts]:
    slices = jnp.concatenate([fitted.views.slices(values.T), marks.T])
    columns, grouping = jnp.hstack([values, marks]).T, Grouping.of(sizes, values.dtype)
    moments = Moments.of(*fitted.bets.standardise(slices), columns, members.T, grouping)
    is_copy = fitted.overlap.finds(fitted.views.scores(values.T))
    copies = jnp.sum(is_copy & members.any(axis=1), dtype=values.dtype)
    return total.plus(_Parts(moments, copies))


@compiled()
def _look(
    state: SequentialState,
    fitted: Fitted,
    parts: _Parts,
    sizes: Array,
    owners: Array,
    alpha: Array,
    valid: Array,
) -> SequentialState:
    bets, counts_at_all = fitted.bets, sizes.min() > 0
    overlaps = counts_at_all & (fitted.overlap.are_too_many(parts.copies, sizes))
    sums = parts.moments.as_sums(Grouping.of(sizes, alpha.dtype))
    total = state.total.plus(_of_columns_if(overlaps, sums, bets, len(owners)))
    evidence, views = bets.evidence(total.sums)
    evidence = nan_unless(valid & ~jnp.isnan(state.pvalue), evidence)

    by_name = total_by(gather(_NAME_OF_VIEW, views), evidence, len(NAMES))
    evalue, alone = by_name.sum(), bets.of_features()
    pvalue = jnp.minimum(state.pvalue, 1 / evalue)
    # The unchanged features' parts of this sum are an e-value, whatever the others do.
    of_features = evidence[: len(alone)] * alone / (jnp.sum(bets.stakes * alone) + 1e-30)
    by_feature = total_by(gather(owners, bets.columns[0]), of_features, len(state.feature_pvalues))

    before = jnp.stack([state.looks, state.n, state.m, state.overlaps])
    more = jnp.stack([1, *sizes, overlaps]).astype(np.int32) * counts_at_all
    looks, n, m, overlaps = counts = before + jnp.minimum(more, np.iinfo(np.int32).max - before)
    return state._replace(
        pvalue=pvalue,
        evalue=evalue,
        reject=pvalue <= alpha,
        n=n,
        m=m,
        looks=looks,
        overlaps=overlaps,
        view_pvalues={
            name: jnp.minimum(state.view_pvalues[name], 1 / own)
            for name, own in zip(NAMES, by_name, strict=True)
        },
        feature_pvalues=jnp.minimum(state.feature_pvalues, jnp.maximum(1 / by_feature, pvalue)),
        history=state.history.with_look(counts[:3], evalue, pvalue <= alpha),
        total=total,
    )


def _of_columns_if(overlaps: jax.Array, sums: Sums, bets: Bets, dim: int) -> Sums:
    """The sums, less those that the reference's own rows would sway if the batch has any."""
    marks = sums.means.shape[1] - dim
    kept = ~overlaps | (bets.of_features() & (np.arange(len(sums.gaps))[::-1] >= marks))
    return sums._replace(
        gaps=sums.gaps * kept,
        variances=sums.variances * kept,
        vectors=sums.vectors * ~overlaps,
        matrices=sums.matrices * ~overlaps,
    )
