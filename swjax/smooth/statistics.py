"""W1σ on a grid as a test statistic, over permutations and over bootstrap resamples."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.labels import Labels
from swjax.core.powers import norm
from swjax.core.randomness import Purpose, private_key, random_below
from swjax.permutation.splits import OfLayout
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import Shape
from swjax.smooth.sliced import SlicedNorm
from swjax.smooth.solver import lay_out, solve_each
from swjax.smooth.weights import contrast_of, count_draws


class Draws(NamedTuple):
    """A batch of resamples, as (N, resamples) counts of each row in x and in y."""

    of_x: jax.Array
    of_y: jax.Array
    n: jax.Array
    m: jax.Array

    def counts(self) -> tuple[jax.Array, jax.Array]:
        return self.of_x, self.of_y


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PooledBootstrap(OfLayout):
    """Every replicate but the observed one draws both samples from the pool, with replacement."""

    def draw(self, numbers: jax.Array) -> Draws:
        key = private_key(jax.random.split(self.key)[0], Purpose.RESAMPLES)
        mask, n = self.layout.mask, self.layout.quota[0]
        place, count = jnp.arange(len(mask), dtype=np.int32), mask.sum(dtype=np.int32)

        def counts(number: jax.Array) -> tuple[jax.Array, jax.Array]:
            drawn = jnp.where(number == 0, place, random_below(key, number, place, count))
            for_x = jnp.where(number == 0, self.layout.unit, place) < n
            return count_draws(drawn, mask & for_x), count_draws(drawn, mask & ~for_x)

        return Draws(*jax.vmap(counts, out_axes=1)(numbers), n[None], (count - n)[None])


@dataclass(frozen=True)
class GridNorm(Statistic):
    """W1σ between the two sides of each split. ``by_split`` holds the solver's error in each."""

    shape: Shape
    degree = 1.0

    def init(self, key: jax.Array, pooled: Shuffled, sigma: jax.Array) -> Cloud:
        return Cloud(pooled.rows, pooled.mask, sigma)

    def evaluate(self, cloud: Cloud, batch: Labels | Draws) -> Evaluation:
        def weigh(split: tuple) -> tuple[jax.Array, jax.Array]:
            of_x, of_y, contrast = split
            return contrast.weights(of_x, of_y), contrast.total

        of_x, of_y = (counts.T for counts in batch.counts())
        contrasts = jax.tree.map(
            lambda part: jnp.broadcast_to(part, len(of_x)), contrast_of(batch.n, batch.m)
        )
        values, errors = solve_each(cloud, self.shape, weigh, (of_x, of_y, contrasts))
        # Splits that differ by duplicate rows are summed in another order, and must still tie.
        masses = of_x[0] / batch.n[0] + of_y[0] / batch.m[0]
        typical = jnp.sum(masses * norm(cloud.rows, 2, axis=1))
        rounding = np.finfo(values.dtype).eps * (100 * values[0] + 2 * typical)
        return Evaluation(values, rounding.astype(values.dtype), by_split=errors[:, None])


@dataclass(frozen=True)
class GridOrSliced(Statistic):
    """For traced data: the grid if it holds them, and else projections."""

    grid: GridNorm
    sliced: SlicedNorm
    degree = 1.0

    def init(self, key: jax.Array, pooled: Shuffled, sigma: jax.Array) -> tuple:
        on_grid, sliced = self.grid.init(key, pooled, sigma), self.sliced.init(key, pooled, sigma)
        return lay_out(on_grid, self.grid.shape).fits, on_grid, sliced

    def evaluate(self, state: tuple, labels: Labels) -> Evaluation:
        fits, on_grid, sliced = state
        return jax.lax.cond(
            fits,
            lambda: self.grid.evaluate(on_grid, labels),
            lambda: self.sliced.evaluate(sliced, labels),
        )
