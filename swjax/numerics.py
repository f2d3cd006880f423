"""Floating-point operations that every part of swjax must do in the same way."""

import math
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from swjax.compilation import compiled
from swjax.sharding import call_unsharded
from swjax.tracing import is_traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Array: TypeAlias = Any
"""An array of NumPy's in a plain call, and of JAX's in a traced one."""


def matmul(a: Any, b: Any) -> Any:
    """``a @ b``. GPUs and TPUs default to 10 or 7 bits, which cannot tell 4096 from 4097."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b
    return jnp.matmul(a, b, precision="highest")


def default_float() -> np.dtype:
    """The type that swjax computes in: float32, or float64 in JAX's x64 mode."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def namespace(*values: Any) -> ModuleType:
    """jax.numpy for traced values. Otherwise NumPy, which has float64 and compiles nothing."""
    return jnp if is_traced(*values) else np


def numpy_or_jit(
    *static: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """For a function that serves both namespaces: traced arguments run it as one compiled call."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        jitted = compiled(*static)(function)

        @wraps(function)
        def either(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return (jitted if is_traced(args, kwargs) else function)(*args, **kwargs)

        return either

    return decorate


def standard_promotion(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a public function by NumPy's rules of promotion, and as on one device.

    Neither the caller's settings nor the caller's mesh then reach the code inside.
    """

    @wraps(function)
    def promoting(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return call_unsharded(function, args, kwargs)

    return promoting


def float_bits(values: Any) -> Any:
    """The bits of floats, as signed integers of the same width."""
    return values.view(np.dtype(f"int{8 * values.dtype.itemsize}"))


def times_power_of_two(value: Any, exponent: Any) -> Any:
    """``value * 2**exponent``, even where ``2**exponent`` alone would overflow.

    A whole exponent rounds nothing, on any device.
    """
    xp = namespace(value, exponent)
    if xp is np and np.ndim(exponent) == 0 and abs(exponent) < 100 and exponent % 1 == 0:
        with np.errstate(over="ignore"):
            return value * math.ldexp(1, int(exponent))
    limit = 2 * (np.finfo(value.dtype).maxexp - 2)
    exponent = xp.clip(xp.asarray(exponent, value.dtype), -limit, limit)
    whole, half = xp.floor(exponent), xp.floor(exponent / 2)
    rest = xp.where(exponent == whole, 1, 2.0 ** (exponent - whole))
    with np.errstate(over="ignore"):
        return value * _power_of_two(half) * (_power_of_two(whole - half) * rest)


def _power_of_two(exponent: Any) -> Any:
    """For whole floats. It is built from bits, since a GPU's ``pow`` can be off in the last one."""
    info, integer = np.finfo(exponent.dtype), f"int{8 * exponent.dtype.itemsize}"
    return ((exponent.astype(integer) + (info.maxexp - 1)) << info.nmant).view(exponent.dtype)


def absolute_power(moves: Any, p: float) -> Any:
    """``|moves|**p``, by multiplication where p is whole."""
    if p == 2:
        return moves * moves
    return abs(moves) ** (int(p) if p == int(p) else p)


def norm(lengths: jax.Array, p: float, axis: int) -> jax.Array:
    """The p-norm, scaled so that no power overflows or vanishes."""
    longest = jnp.abs(lengths).max(axis=axis, keepdims=True)
    relative = lengths / jnp.where(longest > 0, longest, 1)
    return longest.squeeze(axis) * absolute_power(relative, p).sum(axis=axis) ** (1 / p)


def pad_to_multiple(array: Any, multiple: int, axis: int, mode: str = "constant") -> jax.Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths, mode=mode)


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal blocks of at most ``most`` that hold ``count`` items."""
    return -(-count // -(-count // max(most, 1)))


def multiply_divmod(a: jax.Array, b: jax.Array, divisor: Any) -> tuple[jax.Array, jax.Array]:
    """``divmod(a * b, divisor)`` in int32, for a quotient and a divisor of up to 2**25.

    The product may overflow. What a rounded quotient leaves is small, so it survives the wrap.
    """
    a32, b32, divisor32 = (jnp.asarray(value, np.float32) for value in (a, b, divisor))
    guess = (a32 * b32 / divisor32).astype(np.int32) - 16
    rest = a * b - guess * divisor
    more = jax.lax.div(*jnp.broadcast_arrays(rest, divisor))
    return guess + more, rest - more * divisor
