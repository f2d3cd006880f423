"""Alternatives that played no part in choosing the adaptive test's views or weights.

The tables are the UCI wine, optical digits and Wisconsin breast cancer data and the diabetes
data of Efron et al., as scikit-learn ships them. Rows are drawn with replacement.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from sklearn import datasets

from experiments.mnist import digits
from experiments.paper.scenarios import Pair, gaussian_pair


@functools.cache
def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def resample(key: jax.Array, n: int, rows: np.ndarray, y_weights: np.ndarray | None = None) -> Pair:
    x_key, y_key = jax.random.split(key)
    shares = None if y_weights is None else y_weights / y_weights.sum()
    return jax.random.choice(x_key, rows, (n,)), jax.random.choice(y_key, rows, (n,), p=shares)


def wine_mix(key: jax.Array, n: int) -> Pair:
    """The third cultivar is twice as likely in y."""
    rows, cultivar = table("wine")
    return resample(key, n, rows, np.where(cultivar == 2, 2.0, 1.0))


def cancer_drift(key: jax.Array, n: int) -> Pair:
    """One instrument drifts: the three smoothness columns read 4% high."""
    x, y = resample(key, n, table("breast_cancer")[0])
    return x, y.at[:, 4::10].multiply(1.04)


def diabetes_bias(key: jax.Array, n: int) -> Pair:
    """Patients whose disease went on to progress are more likely in y."""
    rows, progress = table("diabetes")
    return resample(key, n, rows, progress)


def digits_dropped(key: jax.Array, n: int) -> Pair:
    """y has no eights, as when a generator drops a mode."""
    rows, digit = table("digits")
    return resample(key, n, rows, (digit != 8).astype(float))


def mnist_blur(key: jax.Array, n: int) -> Pair:
    """Threes, against threes with 1.5% of each pixel smeared to the next."""
    x, y = resample(key, n, digits()[3])
    return x, 0.985 * y + 0.015 * jnp.roll(y, 1, axis=1)


def series(key: jax.Array, n: int) -> Pair:
    """AR(1) paths of 40 steps and unit variance, with coefficient 0.5 against 0.56."""
    lags = np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    x, y = gaussian_pair(key, n, 40)
    return x @ np.linalg.cholesky(0.5**lags).T, y @ np.linalg.cholesky(0.56**lags).T


def counts(key: jax.Array, n: int) -> Pair:
    """Thirty log-normal counts, with a random 8% of y's entries lost to zero."""
    count_key, loss_key = jax.random.split(key)
    x, y = (jnp.floor(jnp.exp(1 + z)) for z in gaussian_pair(count_key, n, 30))
    return x, y * jax.random.bernoulli(loss_key, 0.92, y.shape)


def banana(key: jax.Array, n: int) -> Pair:
    """In 8-D, y's second feature bends with its first; means and covariances are equal."""
    x, y = gaussian_pair(key, n, 8)
    return x, y.at[:, 1].set(0.6 * y[:, 1] + 0.8 * (y[:, 0] ** 2 - 1) / 2**0.5)


def rings(key: jax.Array, n: int) -> Pair:
    """Three noisy rings in the plane; y's middle one has radius 2.2 instead of 2."""
    noise_key, ring_key = jax.random.split(key)
    radii = 1.0 + jax.random.randint(ring_key, (2, n, 1), 0, 3)
    radii = radii.at[1].add(0.2 * (radii[1] == 2))
    x, y = (
        radius * z[:, :2] / jnp.linalg.norm(z[:, :2], axis=1, keepdims=True) + 0.1 * z[:, 2:]
        for radius, z in zip(radii, gaussian_pair(noise_key, n, 4), strict=True)
    )
    return x, y


def wide(key: jax.Array, n: int) -> Pair:
    """500 features on few rows, each shifted by 0.13."""
    x, y = gaussian_pair(key, n, 500)
    return x, y + 0.13


HELD_OUT: dict[str, tuple[Callable, int]] = {
    sample.__name__: (sample, n)
    for sample, n in [
        (wine_mix, 100), (cancer_drift, 100), (diabetes_bias, 150), (digits_dropped, 150),
        (mnist_blur, 100), (series, 100), (counts, 50), (banana, 100), (rings, 150), (wide, 20),
    ]
}  # fmt: skip
