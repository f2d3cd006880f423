"""Distributions with independent coordinates, drawn on the host."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import numpy as np

Law: TypeAlias = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]

# The continuous ones have variance 1.
LAWS: dict[str, Law] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "t, 3 degrees": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
    "coin": lambda rng, shape: 1.0 * (rng.random(shape) < 0.5),
    "rare event": lambda rng, shape: 1.0 * (rng.random(shape) < 0.03),
}


def host_generator(key: jax.Array, *stream: int) -> np.random.Generator:
    """NumPy's generator for a key, and for whole numbers that tell its uses apart."""
    return np.random.default_rng([*jax.random.key_data(key).tolist(), *stream])


def trial_keys(key: jax.Array, trials: int) -> jax.Array:
    return jax.random.split(jax.random.fold_in(key, 0), trials)
