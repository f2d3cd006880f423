"""Whether a value is round, and how often it repeats, for rounding, defaults, caps and copies."""

import jax
import jax.numpy as jnp

from swjax.core.xp import gather
from swjax.two_sample.adaptive.pool import Pool, Rows, mean_over
from swjax.two_sample.adaptive.views.family import Block, Family, View, odds_of

_COLUMNS = 24
_BY_CHANCE = 10  # a squared z-score


def fit(pool: Pool) -> tuple[jax.Array, list[Block]]:
    values, mask, columns = pool.rows.values, pool.rows.mask, pool.columns
    # Chance must give no weight at all, or a change of units would move the p-value.
    rounding = odds_of(columns.rounding - _BY_CHANCE, 100) * (columns.rounding > _BY_CHANCE)
    # Among a few levels, how often one repeats says nothing that the level itself does not.
    tied = mean_over(mask, values.repeats.astype(rounding.dtype))[:, 0] * (columns.distinct > 10)
    odds = columns.weights * jnp.stack([rounding, tied.clip(max=0.1)])
    priors, places = jax.lax.top_k(odds, min(odds.shape[1], _COLUMNS))
    return places, [
        Block({view: prior}, own[None])
        for view, prior, own in zip(_VIEWS, priors, places, strict=True)
    ]


def slices(places: jax.Array, rows: Rows, ranked: jax.Array) -> list[jax.Array]:
    forms = zip((rows.values.is_round, rows.values.repeats), places, strict=True)
    return [gather(form, own).astype(ranked.dtype) for form, own in forms]


_VIEWS = {
    "round values": View("heaping", "round"),
    "repeats": View("heaping", "repeats"),
}
FAMILY = Family(_VIEWS, fit, slices)
