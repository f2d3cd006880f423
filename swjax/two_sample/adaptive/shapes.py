"""Twelve functions of normal scores, whose means show how a distribution has changed."""

import jax
import jax.numpy as jnp
import numpy as np

KINDS = "shift", "spread", "waves", "tails"
_KIND = np.repeat(np.arange(len(KINDS)), [1, 1, 6, 4])
SHARES = (np.arange(len(KINDS))[:, None] == _KIND) / np.bincount(_KIND)[:, None]
"""(kinds, shapes) weights that sum to 1 over the shapes of each kind."""


# For each shape: a wave's cycles and phase, and a step's side and place.
_CYCLES, _PHASES, _SIDES, _CUTS = np.array(
    [
        [0, 0, 1, 1, 2, 2, 3, 3, 0, 0, 0, 0],
        [0, 0, 0, 0.25, 0, 0.25, 0, 0.25, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 0, 1, -1, 1, -1],
        [0, 0, 0, 0, 0, 0, 0, 0, 1.3, 1.3, 2, 2],
    ],
    np.float32,
)[..., None, None]


def shapes(z: jax.Array, count: int = len(_KIND)) -> jax.Array:
    """The first ``count`` (shapes, lines, rows), from (lines, rows) normal scores.

    The waves are the first three harmonics of the ranks, for skew and modes. Each tail has two
    steps, near its last tenth and its last fiftieth. One expression makes all, to compile as one.
    """
    turns = _CYCLES[:count] / 2 * jax.lax.erf(z * 0.5**0.5) + _PHASES[:count]
    turns -= jnp.floor(turns + 0.5)
    waves = 8 * turns * (1 - 2 * abs(turns))  # Two parabolas are within 6% of a sine, and faster.
    steps = jnp.clip(0.5 + 3 * (_SIDES[:count] * z - _CUTS[:count]), 0, 1)
    kind = _KIND[:count, None, None]
    return jnp.where(
        kind < 2, jnp.where(kind == 0, z, z * z - 1), jnp.where(kind == 2, waves, steps)
    )
