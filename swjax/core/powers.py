"""Powers, norms and quotients that neither overflow nor round more than they must."""

import math
from typing import Any

import jax
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array


def times_power_of_two(value: Any, exponent: Array) -> Array:
    """``value * 2**exponent``, even where ``2**exponent`` alone would overflow.

    A whole exponent rounds nothing, on any device.
    """
    if np.ndim(exponent) == 0 and xp.surely((abs(exponent) < 100) & (exponent % 1 == 0)):
        with np.errstate(over="ignore"):
            return value * math.ldexp(1, int(exponent))
    limit = 2 * (np.finfo(value.dtype).maxexp - 2)
    exponent = xp.clip(xp.asarray(exponent, value.dtype), -limit, limit)
    whole, half = xp.floor(exponent), xp.floor(exponent / 2)
    rest = xp.where(exponent == whole, 1, 2.0 ** (exponent - whole))
    with np.errstate(over="ignore"):
        return value * _power_of_two(half) * (_power_of_two(whole - half) * rest)


def _power_of_two(exponent: Array) -> Array:
    """For whole floats. It is built from bits, since a GPU's ``pow`` can be off in the last one."""
    info, integer = np.finfo(exponent.dtype), f"int{8 * exponent.dtype.itemsize}"
    return ((exponent.astype(integer) + (info.maxexp - 1)) << info.nmant).view(exponent.dtype)


def absolute_power(moves: Array, p: float) -> Array:
    """``|moves|**p``, by multiplication where p is whole."""
    if p == 2:
        return moves * moves
    return abs(moves) ** (int(p) if p == int(p) else p)


def norm(lengths: Array, p: float, axis: int) -> jax.Array:
    """The p-norm, scaled so that no power overflows or vanishes."""
    longest = abs(lengths).max(axis=axis, keepdims=True)
    relative = lengths / xp.where(longest > 0, longest, 1)
    return longest.squeeze(axis) * absolute_power(relative, p).sum(axis=axis) ** (1 / p)


def ratio(top: Array, bottom: Array) -> Array:
    """``top / bottom``, and 0 where there is nothing to divide by."""
    return top * (bottom > 0) / xp.where(bottom > 0, bottom, 1)
