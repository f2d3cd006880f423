"""Dual potentials, which bound how far the distance between samples can fall short.

W1σ is the largest gap between the means of a smoothed 1-Lipschitz function. So the samples'
distance is at least their gap in the populations' best function, and falls short by no more than
the error of that one gap. That is far less than the norm of the error, which is the largest
error of any.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.randomness import Purpose, private_key, random_normal
from swjax.core.xp import matmul
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import Shape
from swjax.smooth.solver import RESAMPLE_SLACK, lay_out
from swjax.smooth.weights import contrast_of

_POWER_STEPS = 3


@compiled("shape")
def stand_in_potentials(key: jax.Array, cloud: Cloud, in_x: jax.Array, shape: Shape) -> jax.Array:
    """(2, N) values at the rows of two functions that stand in for the populations' best one.

    The first is the samples' own best. It is flat wherever they happen to agree, as on a rare
    event seen once in each. So the second is the one whose gap varies most, by power iteration
    from a random linear function.
    """
    solver, in_y = lay_out(cloud, shape, RESAMPLE_SLACK), cloud.mask & ~in_x
    n, m = in_x.sum(dtype=np.int32), in_y.sum(dtype=np.int32)
    potential_of = jax.grad(lambda weights: solver.norm(weights).value)

    def slope_of_variance(values: jax.Array) -> jax.Array:
        of_x, of_y = (own * (values - values.mean(where=own)) for own in (in_x, in_y))
        return of_x * (m / (n + m)) ** 2 + of_y * (n / (n + m)) ** 2

    # The samples' own weights take the first turn, so that the solver is compiled once.
    def step(weights: jax.Array, turn: jax.Array) -> tuple[jax.Array, jax.Array]:
        potential = potential_of(weights)
        return slope_of_variance(jnp.where(turn == 0, heights, potential)), potential

    axes = jnp.arange(cloud.rows.shape[1])
    heights = matmul(cloud.rows, random_normal(private_key(key, Purpose.DIRECTIONS), 0, axes))
    observed = contrast_of(n, m).weights(in_x, in_y)
    _, potentials = jax.lax.scan(step, observed, jnp.arange(1 + _POWER_STEPS))
    return jnp.stack([potentials[0], potentials[-1]])
