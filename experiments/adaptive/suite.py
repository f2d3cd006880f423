"""Eighteen alternatives, each a `sample(key, n) -> (x, y)`.

cov, ball, mnist and mean are from Tran and Schreuder (2026), and blob from Liu et al. (2020);
four and the perturbed uniforms follow Biggs, Schrab and Gretton (2023).
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import ortho_group

from experiments.paper.scenarios import Pair, ball, cov, gaussian_pair, mean, mnist


def rotated(pair: Pair) -> Pair:
    rotation = ortho_group.rvs(pair[0].shape[1], random_state=0)
    return jnp.dot(pair[0], rotation, precision="highest"), jnp.dot(
        pair[1], rotation, precision="highest"
    )


def cov_rot(key: jax.Array, n: int) -> Pair:
    return rotated(cov(key, n))


def mean_rot(key: jax.Array, n: int) -> Pair:
    return rotated(mean(key, n))


def blob(key: jax.Array, n: int) -> Pair:
    noise_key, mode_key = jax.random.split(key)
    x, y = gaussian_pair(noise_key, n, 2)
    x_mode, y_mode = jax.random.randint(mode_key, (2, n), 0, 9)
    centres = jnp.array([(i, j) for i in range(3) for j in range(3)])
    rho = (jnp.array([-20, -22, -24, -26, 0, 20, 22, 24, 26]) / 30)[y_mode]
    y = y.at[:, 1].set(rho * y[:, 0] + jnp.sqrt(1 - rho**2) * y[:, 1])
    return centres[x_mode] + 0.03**0.5 * x, centres[y_mode] + 0.03**0.5 * y


def four(key: jax.Array, n: int) -> Pair:
    noise_key, mode_key = jax.random.split(key)
    x, y = gaussian_pair(noise_key, n, 2)
    x_centre, y_centre = 20 * jax.random.rademacher(mode_key, (2, n, 2))
    return x_centre + x, y_centre + y * jnp.where((y_centre > 0).all(axis=1, keepdims=True), 2.5, 1)


def bumps(t: jax.Array) -> jax.Array:
    u = 2 * (4 * t % 1) - 1
    return (1 - 2 * (jnp.floor(4 * t) % 2)) * jnp.exp(1 - 1 / jnp.maximum(1 - u**2, 1e-6))


def perturbed(key: jax.Array, n: int, dim: int, height: float) -> Pair:
    point_key, move_key = jax.random.split(key)
    x, y = jax.random.uniform(point_key, (2, n, dim))
    # A quarter along the first axis the bump has the other sign, so what leaves a dip fills it.
    moves = jax.random.uniform(move_key, (n,)) < -height * bumps(y).prod(axis=1)
    return x, y.at[:, 0].set((y[:, 0] + 0.25 * moves) % 1)


def pert1(key: jax.Array, n: int) -> Pair:
    return perturbed(key, n, 1, 0.55)


def pert2(key: jax.Array, n: int) -> Pair:
    return perturbed(key, n, 2, 1.0)


def corr(key: jax.Array, n: int) -> Pair:
    x, y = gaussian_pair(key, n, 11)
    return x[:, :10], 0.8**0.5 * y[:, :10] + 0.2**0.5 * y[:, 10:]


def cauchy(key: jax.Array, n: int) -> Pair:
    x, y = (z[:, :10] / jnp.abs(z[:, 10:]) for z in gaussian_pair(key, n, 11))
    return x, y + 0.28


def tails(key: jax.Array, n: int) -> Pair:
    x, y = gaussian_pair(key, n, 32)
    return x[:, :20], y[:, :20] * jnp.sqrt(10 / jnp.sum(y[:, 20:] ** 2, axis=1, keepdims=True))


def scale(key: jax.Array, n: int) -> Pair:
    x, y = gaussian_pair(key, n, 100)
    return x, 1.04 * y


def units(key: jax.Array, n: int) -> Pair:
    x, y = gaussian_pair(key, n, 10)
    return x * np.logspace(-2, 3, 10), y.at[:, :3].add(0.35) * np.logspace(-2, 3, 10)


def contam(key: jax.Array, n: int) -> Pair:
    noise_key, row_key = jax.random.split(key)
    x, y = gaussian_pair(noise_key, n, 10)
    return x, y + 1.5 * jax.random.bernoulli(row_key, 0.06, (n, 1))


def lowrank(key: jax.Array, n: int) -> Pair:
    x, y = gaussian_pair(key, n, 128)
    spectrum = np.arange(1, 129) ** -0.8
    return rotated((x * spectrum, y.at[:, 20:40].add(0.22) * spectrum))


def binary(key: jax.Array, n: int) -> Pair:
    x, y = jax.random.uniform(key, (2 * n * 50,)).reshape(2, n, 50)
    return x < 0.2, y < np.where(np.arange(50) < 5, 0.36, 0.2)


SUITE = [
    (cov, 20), (cov_rot, 20), (ball, 100), (mnist, 80), (mean, 70), (mean_rot, 70),
    (blob, 200), (four, 200), (pert1, 200), (pert2, 200), (corr, 100), (cauchy, 100),
    (tails, 100), (scale, 50), (units, 100), (contam, 150), (lowrank, 100), (binary, 100),
]  # fmt: skip
