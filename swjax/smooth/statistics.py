"""W1σ on a grid as a test statistic, over permutations and over bootstrap resamples."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.labels import Labels
from swjax.numerics import norm
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic
from swjax.randomness import Purpose, private_key, random_below
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import Shape
from swjax.smooth.sliced import SlicedNorm
from swjax.smooth.solver import lay_out, solve_each, solve_nanoseconds
from swjax.smooth.weights import contrast_of, count_draws


@dataclass(frozen=True)
class GridNorm(Statistic):
    """W1σ between the two sides of each split. ``maxima`` holds the solver's error in each."""

    shape: Shape
    degree = 1.0

    def prepare(self, key: jax.Array, pooled: Shuffled, sigma: jax.Array) -> tuple[Cloud, Any]:
        return Cloud(pooled.rows, pooled.real, sigma), private_key(key, Purpose.RESAMPLES)

    def evaluate(self, state: tuple[Cloud, Any], labels: Labels) -> Evaluation:
        cloud, key = state

        def weigh(split: tuple) -> tuple[jax.Array, jax.Array]:
            in_x, number, contrast = split
            return contrast.weights(*self.counts(key, cloud, in_x, number)), contrast.total

        in_x = labels.in_x()
        contrasts = jax.tree.map(
            lambda part: jnp.broadcast_to(part, labels.numbers.shape),
            contrast_of(labels.n, labels.m),
        )
        values, errors = solve_each(cloud, self.shape, weigh, (in_x.T, labels.numbers, contrasts))
        # Splits that differ by duplicate rows are summed in another order, and must still tie.
        masses = jnp.where(in_x[:, 0], 1 / labels.n[0], cloud.real / labels.m[0])
        typical = jnp.sum(masses * norm(cloud.rows, 2, axis=1))
        rounding = np.finfo(values.dtype).eps * (100 * values[0] + 2 * typical)
        return Evaluation(values, rounding.astype(values.dtype), maxima=errors[None])

    def counts(
        self, key: jax.Array, cloud: Cloud, in_x: jax.Array, number: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """How often each row is in x, and in y."""
        return in_x, cloud.real & ~in_x

    def nanoseconds(self, size: int) -> float:
        return solve_nanoseconds(size, self.shape)


@dataclass(frozen=True)
class BootstrapNorm(GridNorm):
    """Every split but the observed one draws both samples from the pool, with replacement."""

    def counts(
        self, key: jax.Array, cloud: Cloud, in_x: jax.Array, number: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        draw = jnp.arange(len(in_x), dtype=np.int32)
        drawn, for_x = random_below(key, number, draw, cloud.count), draw < in_x.sum()
        drawn, for_x = jnp.where(number == 0, draw, drawn), jnp.where(number == 0, in_x, for_x)
        return count_draws(drawn, for_x), count_draws(drawn, cloud.real & ~for_x)


@dataclass(frozen=True)
class GridOrSliced(Statistic):
    """For traced data: the grid if it holds them, and else projections."""

    grid: GridNorm
    sliced: SlicedNorm
    degree = 1.0

    def prepare(self, key: jax.Array, pooled: Shuffled, sigma: jax.Array) -> tuple:
        on_grid, sliced = (part.prepare(key, pooled, sigma) for part in (self.grid, self.sliced))
        return lay_out(on_grid[0], self.grid.shape).fits, on_grid, sliced

    def evaluate(self, state: tuple, labels: Labels) -> Evaluation:
        fits, on_grid, sliced = state
        return jax.lax.cond(
            fits,
            lambda: self.grid.evaluate(on_grid, labels),
            lambda: self.sliced.evaluate(sliced, labels),
        )

    def nanoseconds(self, size: int) -> float:
        return self.grid.nanoseconds(size)
