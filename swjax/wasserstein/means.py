"""Weighted power means of lengths, whose values and slopes neither overflow nor vanish."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.powers import absolute_power


def _power_mean(moves: Array, mass: Array, p: float) -> Array:
    """``sum(mass * |moves|**p) ** (1 / p)`` over all axes. Its slope at 0 is taken as 0."""
    longest, _, mean = _in_longest_moves(moves, mass, p)
    return longest * mean ** (1 / p)


_with_slope = jax.custom_jvp(_power_mean, nondiff_argnums=(2,))
power_mean = xp.either(_power_mean, _with_slope)


def _power_mean_jvp(p: float, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """The slope in the moves has no unit, so it is found without the round trip through one."""
    (moves, mass), (by_moves, by_mass) = primals, tangents
    longest, ratios, mean = _in_longest_moves(moves, mass, p)
    change = jnp.zeros_like(ratios)
    if not isinstance(by_moves, SymbolicZero):
        change += mass * _signed_power(ratios, p - 1) * by_moves
    if not isinstance(by_mass, SymbolicZero):
        change += absolute_power(ratios, p) * (longest / p * by_mass)
    return _with_slope(moves, mass, p), change.sum() * mean ** (1 / p - 1)


_with_slope.defjvp(_power_mean_jvp, symbolic_zeros=True)


def _in_longest_moves(moves: Array, mass: Array, p: float) -> tuple[Array, Array, Array]:
    """The longest move, the moves in that unit, and the mean of their powers, which is never 0."""
    all_count = xp.surely(mass.all())
    longest = (abs(moves) if all_count else xp.where(mass > 0, abs(moves), 0)).max()
    longest = xp.stop_gradient(longest)
    with np.errstate(over="ignore"):
        ratios = moves / (longest + (longest == 0))
    if not all_count:  # A move without mass may be far longer. Keep 0 * inf out of the sums.
        most = float(np.finfo(moves.dtype).max) ** (0.3 / p)
        ratios = ratios.clip(-most, most)
    mean = xp.dots(absolute_power(ratios, p), mass).sum()
    return longest, ratios, mean + (mean == 0)


def _signed_power(values: jax.Array, power: float) -> jax.Array:
    if power == 1:
        return values
    return jnp.sign(values) * absolute_power(jnp.where(values == 0, 1, values), power)
