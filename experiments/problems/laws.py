"""Synthetic laws with random parameters, each a `law(rng, rows, dim)`."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

from experiments.problems.sources import Population

_DIMS = 1, 1, 2, 2, 2, 3, 4, 8, 10, 10, 20, 20, 30, 60, 60, 100, 250, 500, 2000
_MOST_VALUES = 2_000_000


def gaussian(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return rng.normal(size=(rows, dim))


def factors(rng: Generator, rows: int, dim: int) -> np.ndarray:
    count = int(rng.integers(1, 9))
    common = gaussian(rng, rows, count) @ gaussian(rng, count, dim) / count**0.5
    return common + rng.uniform(0.2, 1.5) * gaussian(rng, rows, dim)


def decaying_spectrum(rng: Generator, rows: int, dim: int) -> np.ndarray:
    count = min(dim, 200)
    spectrum = np.arange(1, count + 1) ** -rng.uniform(0.3, 1.2)
    axes = np.linalg.qr(gaussian(rng, dim, count))[0]
    return (gaussian(rng, rows, count) * spectrum) @ axes.T + 0.01 * gaussian(rng, rows, dim)


def student(rng: Generator, rows: int, dim: int) -> np.ndarray:
    freedom = rng.choice([1, 2, 4])
    shape = rows, rng.choice([1, dim])
    return gaussian(rng, rows, dim) / np.sqrt(rng.chisquare(freedom, shape) / freedom)


def mixture(rng: Generator, rows: int, dim: int) -> np.ndarray:
    apart = np.exp(rng.uniform(np.log(2), np.log(20))) / min(dim, 16) ** 0.5
    centres = apart * gaussian(rng, int(rng.integers(2, 16)), dim)
    return rng.choice(centres, rows) + gaussian(rng, rows, dim)


def uniform(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return rng.random((rows, dim))


def lognormal(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return np.exp(rng.uniform(0.3, 1) * factors(rng, rows, dim))


def manifold(rng: Generator, rows: int, dim: int) -> np.ndarray:
    count = int(rng.integers(1, 7))
    latent = gaussian(rng, rows, count) @ gaussian(rng, count, dim) / count**0.5
    bent = np.tanh(latent + gaussian(rng, 1, dim) / 2)
    return bent + rng.uniform(0.03, 0.3) * gaussian(rng, rows, dim)


def binary(rng: Generator, rows: int, dim: int) -> np.ndarray:
    logits = rng.random() * factors(rng, rows, dim) + gaussian(rng, 1, dim) - 1
    return rng.random((rows, dim)) < expit(logits)


def counts(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return rng.poisson(np.exp(0.5 * factors(rng, rows, dim) + gaussian(rng, 1, dim)))


def paths(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return lfilter([1], [1, -rng.uniform(0.3, 0.95)], gaussian(rng, rows, dim), axis=1)


def laplace(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return rng.laplace(size=(rows, dim))


def causal_graph(rng: Generator, rows: int, dim: int) -> np.ndarray:
    values = gaussian(rng, rows, dim)
    for column in range(1, dim):
        parents = values[:, rng.integers(column, size=2)]
        cause = rng.choice(np.array([np.tanh, np.sin, np.abs]))(parents @ rng.normal(size=2))
        values[:, column] = 2 * cause + rng.uniform(0.1, 1) * values[:, column]
    return values


def shares(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return rng.dirichlet(rng.uniform(0.5, 4, dim + 1), rows)[:, :dim]


def zero_inflated(rng: Generator, rows: int, dim: int) -> np.ndarray:
    return lognormal(rng, rows, dim) * (rng.random((rows, dim)) < rng.uniform(0.2, 0.9, dim))


_BOTH = gaussian, gaussian, gaussian, mixture, mixture, uniform
_DESIGN = *_BOTH, factors, decaying_spectrum, student, lognormal, manifold, binary, counts
_HELD_OUT = *_BOTH, paths, laplace, causal_graph, shares, zero_inflated
_ON_A_GRID = binary, counts, zero_inflated


def draw_law(rng: Generator, held_out: bool, rows: int, dims: tuple = _DIMS) -> Population:
    """The plainest laws serve both halves, with other parameters. A fifth have mixed units."""
    law = rng.choice(np.array(_HELD_OUT if held_out else _DESIGN))
    dim = rng.choice([dim for dim in dims if dim * rows <= _MOST_VALUES])
    units = 10 ** rng.uniform(-2, 2, dim) if rng.random() < 0.2 else 1
    return Population.of_numbers(law.__name__, law(rng, rows, dim) * units, law not in _ON_A_GRID)
