"""The pooled rows and σ as the solvers take them, in a float type that can hold both."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.powers import norm
from swjax.inputs import Data, Pair, Pool, collect, pair_samples, pool_pair, read_samples

# Rounding the largest row may move it by this share of σ.
_SHARE_OF_SIGMA = 2.5e-4
_WIDEST_SIGMA = 1e7  # beyond this only the means matter


class Cloud(NamedTuple):
    """Rows and σ in normalised units.

    Attributes:
        rows: (capacity, d), with the real rows first.
        mask: False for padding, which gets no weight.
    """

    rows: Array
    mask: Array
    sigma: Array

    @property
    def points(self) -> jax.Array:
        """The rows with the padding on the first one, where it widens no grid."""
        return jnp.where(self.mask[:, None], self.rows, self.rows[0])

    @property
    def size(self) -> Array:
        return self.mask.sum(dtype=np.int32)

    def mean(self, values: jax.Array) -> jax.Array:
        """The mean over the real rows, which are along the last axis."""
        return xp.where(self.mask, values, 0).sum(axis=-1) / self.size

    def mean_length(self) -> jax.Array:
        return self.mean(norm(xp.stop_gradient(self.rows), 2, axis=1))


def read_pair(x: Data, y: Data) -> Pair:
    return pair_samples(read_samples({"x": x, "y": y}))


def read_alone(x: Data) -> Pair:
    """A pair whose second sample is empty."""
    x = collect("x", x)
    pair = read_pair(x, x)
    rows, in_x, in_y = (part[: len(part) // 2] for part in (pair.rows, pair.in_x, pair.in_y))
    return pair._replace(rows=rows, in_x=in_x, in_y=in_y)


def pool_cloud(pair: Pair, sigma: Array, *, for_distance: bool = False) -> tuple[Pool, Cloud]:
    """``pool_pair`` with a checked σ, which may ask for finer detail than the data alone do."""
    pool = pool_pair(pair, for_distance=for_distance)
    if pool.rows.dtype != np.float64 and xp.surely(_is_near_rounding(pool.normalise(sigma))):
        pool = pool_pair(pair, dtype=np.float64)
    sigma = pool.normalise(sigma).clip(_narrowest_sigma(pool.rows.dtype), _WIDEST_SIGMA)
    return pool, Cloud(pool.rows, pool.mask, sigma.astype(pool.rows.dtype))


def is_lost_in_rounding(
    distance: jax.Array, tolerance: float, cloud: Cloud, imprecise: Array
) -> jax.Array:
    """Whether the rounding of far rows could move a distance by this share of it.

    An eager call has float64 for such data, so this is mostly for traced ones.
    """
    dtype = cloud.rows.dtype
    lost = imprecise & (cloud.sigma <= _narrowest_sigma(dtype))
    if dtype == np.float64 and cloud.rows.shape[1] == 1:  # nothing was narrowed or projected
        return lost
    rounding = np.finfo(dtype).eps / 2 * cloud.mean_length()
    return lost | ((imprecise | _is_near_rounding(cloud.sigma)) & (tolerance * distance < rounding))


def _is_near_rounding(sigma: Array) -> Array:
    return _SHARE_OF_SIGMA * sigma < np.finfo(sigma.dtype).eps


def _narrowest_sigma(dtype: DTypeLike) -> Array:
    """A σ by which rows can still be divided."""
    return np.dtype(dtype).type(np.finfo(dtype).tiny ** 0.8)
