"""The types of arrays, and arithmetic on their shapes and bits."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = jax.Array | Any
"""An array of JAX's, or of NumPy's before and after a program. Its uses are checked as JAX's.

NumPy's own types would join with JAX's to ``object`` in every expression, so ``Any`` admits them.
"""
Scalar: TypeAlias = float | Array
Index: TypeAlias = int | Array
Tree: TypeAlias = Any
"""A pytree of arrays, whose structure only its maker knows."""


def default_float() -> np.dtype:
    """The type that swjax computes in: float32, or float64 in JAX's x64 mode."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def float_bits(values: Any) -> Any:
    """The bits of floats, as signed integers of the same width."""
    return values.view(np.dtype(f"int{8 * values.dtype.itemsize}"))


def pad_to_multiple(array: Any, multiple: int, axis: int, mode: str = "constant") -> jax.Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths, mode=mode)


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal blocks of at most ``most`` that hold ``count`` items."""
    return -(-count // -(-count // max(most, 1)))


def map_in_batches(function: Callable[[Tree], Tree], items: Tree, most: int) -> Tree:
    """``lax.map`` over equal batches. Its own would compile the function again for a remainder."""
    count = len(jax.tree.leaves(items)[0])
    size = even_share(count, most)
    places = np.arange(count + -count % size).clip(max=count - 1)
    items = items if len(places) == count else jax.tree.map(lambda a: a[places], items)
    found = jax.lax.map(function, items, batch_size=size if size > 1 else None)
    return jax.tree.map(lambda array: array[:count], found)


def multiply_divmod(a: jax.Array, b: jax.Array, divisor: Any) -> tuple[jax.Array, jax.Array]:
    """``divmod(a * b, divisor)`` in int32, for a quotient and a divisor of up to 2**25.

    The product may overflow. What a rounded quotient leaves is small, so it survives the wrap.
    """
    a32, b32, divisor32 = (jnp.asarray(value, np.float32) for value in (a, b, divisor))
    guess = (a32 * b32 / divisor32).astype(np.int32) - 16
    rest = a * b - guess * divisor
    more = jax.lax.div(*jnp.broadcast_arrays(rest, divisor))
    return guess + more, rest - more * divisor
