"""Floating-point operations that every part of swjax must do in the same way."""

from functools import partial

import jax
import jax.numpy as jnp

# GPUs and TPUs multiply with 10 or 7 bits by default, which cannot tell 4096 from 4097.
matmul = partial(jnp.matmul, precision="highest")


def float_bits(values: jax.Array) -> jax.Array:
    """The bits of floats, as signed integers of the same width."""
    return jax.lax.bitcast_convert_type(values, jnp.dtype(f"int{8 * values.dtype.itemsize}"))
