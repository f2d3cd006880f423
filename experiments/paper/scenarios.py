"""The paper's four alternatives, each a `sample(key, n) -> (x, y)`."""

import jax
import jax.numpy as jnp

from experiments.mnist import draw_mixture

Pair = tuple[jax.Array, jax.Array]


def gaussian_pair(key: jax.Array, n: int, dim: int) -> Pair:
    x, y = jax.random.normal(key, (2 * n * dim,)).reshape(2, n, dim)
    return x, y


def cov(key: jax.Array, n: int) -> Pair:
    """N(0, I) in 60-D, against the same with the first two features times 2.7."""
    x, y = gaussian_pair(key, n, 60)
    return x, y.at[:, :2].multiply(2.7)


def mean(key: jax.Array, n: int) -> Pair:
    """N(0, I) in 60-D, against the same with 0.6 added to the first two features."""
    x, y = gaussian_pair(key, n, 60)
    return x, y.at[:, :2].add(0.6)


def ball(key: jax.Array, n: int) -> Pair:
    """The unit sphere against the unit ball, in 5-D."""
    direction_key, radius_key = jax.random.split(key)
    x, y = (
        z / jnp.linalg.norm(z, axis=1, keepdims=True) for z in gaussian_pair(direction_key, n, 5)
    )
    return x, y * jax.random.uniform(radius_key, (n, 1)) ** (1 / 5)


def mnist(key: jax.Array, n: int) -> Pair:
    """Sixes against 85% sixes and 15% nines."""
    x_key, y_key = jax.random.split(key)
    return draw_mixture(x_key, n, 0.0)[0], draw_mixture(y_key, n, 0.15)[0]


SCENARIOS = {sample.__name__: sample for sample in (cov, ball, mnist, mean)}
TITLES = {
    "cov": "Covariance shift",
    "ball": "Ball vs sphere",
    "mnist": "MNIST mixture",
    "mean": "Mean shift",
}
