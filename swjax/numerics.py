"""Floating-point operations that every part of swjax must do in the same way."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# GPUs and TPUs multiply with 10 or 7 bits by default, which cannot tell 4096 from 4097.
matmul = partial(jnp.matmul, precision="highest")


def default_float() -> np.dtype:
    """The type that swjax computes in: float32, or float64 in JAX's x64 mode."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def is_traced(*values: Any) -> bool:
    """Whether any of the values is known only when a compiled function runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def float_bits(values: jax.Array) -> jax.Array:
    """The bits of floats, as signed integers of the same width."""
    return jax.lax.bitcast_convert_type(values, jnp.dtype(f"int{8 * values.dtype.itemsize}"))
