"""The samples' SW_1 as a gap between the means of a function, whole or within strata."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.powers import ratio
from swjax.core.randomness import Purpose, private_key
from swjax.core.xp import matmul, total_by
from swjax.effects.resampling import centred
from swjax.effects.slices import Sorted, mean_over_slices, mean_projection
from swjax.effects.strata import Strata, deal_folds

_HALVINGS = 4


class Observed(NamedTuple):
    """The samples' distance, and the standard error that random directions add to it.

    Attributes:
        potentials: (2, N) two functions that stand in for the one with the largest gap in the
            populations. The first is the samples' own. The second follows each slice's shift,
            which is what a faint difference is likely to be, and is not flat where they agree.
    """

    estimate: jax.Array
    direction_error: jax.Array
    potentials: jax.Array


@compiled("num")
def observe(
    key: jax.Array, rows: jax.Array, signed: jax.Array, num: int, block: jax.Array | None = None
) -> Observed:
    """For rows whose masses are positive in x and negative in y, compared within each block."""

    def of_slices(slices: Sorted) -> tuple[jax.Array, ...]:
        heights = jnp.cumsum(signed[slices.order], axis=1)
        areas = heights * slices.gaps
        if block is None:
            shifts = own_shift = areas.sum(axis=1, keepdims=True)
        else:
            ids = block[slices.order[0]]
            shifts = total_by(ids, areas.T).T
            own_shift = shifts[:, ids]
        along_shift = jnp.where(own_shift < 0, -1, jnp.ones_like(heights))
        distances, shifted = abs(areas).sum(axis=1), abs(shifts).sum(axis=1)
        # What is left beyond the shift is small, so its moments keep their digits.
        both = jnp.stack([distances - shifted, shifted], axis=1)
        potentials = slices.integrals(jnp.stack([jnp.sign(heights), along_shift]))
        return both, both[:, None] * both[:, :, None], potentials

    means, products, potentials = mean_over_slices(
        of_slices, key, rows, signed != 0, num, strata=block
    )
    if block is None:
        moves = matmul(signed[None], rows)
    else:
        moves = total_by(block, (signed * centred(rows.T, block, abs(signed))).T)
        potentials = centred(potentials, block, abs(signed))
    # The shift's mean over all directions is known, so it serves as a control variate.
    shift = jnp.linalg.norm(moves, axis=1).sum() * mean_projection(rows.shape[1])
    (rest, shared), (_, of_shift) = products - means[:, None] * means
    slope = jnp.clip(shared / (of_shift + 1e-30), -1, 0)
    estimate = means[0] + shift - slope * (means[1] - shift)
    variance = jnp.maximum(rest - 2 * slope * shared + slope**2 * of_shift, 0) * (num > 1)
    return Observed(jnp.maximum(estimate, 0), jnp.sqrt(variance / max(num - 2, 1)), potentials)


@compiled("num")
def held_out_potential(
    key: jax.Array, rows: jax.Array, signed: jax.Array, num: int, strata: Strata
) -> jax.Array:
    """(N,) each row's value in the best functions of halves that do not hold it.

    Its gap is at most the populations' distance on average, however small the strata are.
    """
    mass, mask = abs(signed), signed != 0
    keys = jax.random.split(private_key(key, Purpose.HOLD_OUT), _HALVINGS)
    first = jax.vmap(lambda key: deal_folds(key, strata, mask, 2) == 0)(keys)

    def weigh(half: jax.Array) -> jax.Array:
        """The factors that give both samples their whole mass in each block, or else none."""
        whole = total_by(strata.block, mass) / 2
        of_x, of_y = (
            total_by(strata.block, mass * (half & own)) for own in (signed > 0, signed < 0)
        )
        for_x, for_y = ratio(whole, of_x) * (of_y > 0), ratio(whole, of_y) * (of_x > 0)
        return half * jnp.where(signed > 0, for_x[strata.block], for_y[strata.block])

    fitted = jax.vmap(weigh)(jnp.concatenate([first, ~first]))
    held = jnp.roll(fitted, _HALVINGS, axis=0)
    # Where the halves agree exactly, rounding must not choose a slope.
    level = np.finfo(mass.dtype).eps

    def of_slices(slices: Sorted) -> jax.Array:
        heights = jnp.cumsum((fitted * signed)[:, slices.order], axis=2)
        return slices.integrals(jnp.sign(heights) * (abs(heights) > level))

    potentials = mean_over_slices(of_slices, key, rows, mask, num, strata=strata.block)
    return jnp.mean(held * centred(potentials, strata.block, mass), axis=0)
