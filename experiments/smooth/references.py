"""Values of W1σ that owe nothing to swjax's solvers, in float64."""

import numpy as np
import ot
from scipy.special import ndtr


def by_quadrature(x: np.ndarray, y: np.ndarray, sigma: float) -> float:
    """On the line: the trapezoid rule, at 100 nodes a σ, on the difference of the CDFs."""
    x, y = np.ravel(x) / sigma, np.ravel(y) / sigma
    cells = np.unique(np.round(np.concatenate([x, y]))[:, None] + np.arange(-8, 9))
    nodes = (cells[:, None] + np.arange(100) / 100)[:, :, None]
    difference = [ndtr(t - x).mean(axis=1) - ndtr(t - y).mean(axis=1) for t in nodes]
    return sigma * float(np.trapezoid(np.abs(np.ravel(difference)), nodes.ravel()))


def by_exact_transport(x: np.ndarray, y: np.ndarray, sigma: float, size: int) -> float:
    """In the plane: POT's exact solver between the smoothed densities on a size x size grid."""
    pooled = np.concatenate([x, y])
    axes = np.linspace(pooled.min(axis=0) - 4 * sigma, pooled.max(axis=0) + 4 * sigma, size).T

    def masses(rows: np.ndarray) -> np.ndarray:
        first, second = np.exp(-(((axes[:, None] - rows.T[:, :, None]) / sigma) ** 2) / 2)
        density = (first.T @ second).ravel()
        return density / density.sum()

    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    excess = masses(x) - masses(y)
    source, sink = (sign * excess > 1e-5 * np.abs(excess).max() for sign in (1, -1))
    a, b = excess[source], -excess[sink]
    cost = ot.dist(nodes[source], nodes[sink], "euclidean")
    return float(a.sum() * ot.emd2(a / a.sum(), b / b.sum(), cost, numItermax=10**8))


def with_common_factor(rows: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Every row joined to every row of ``factor``.

    Two samples that get the same factor keep their W1σ, though they then span more dimensions.
    """
    return np.hstack([np.repeat(rows, len(factor), axis=0), np.tile(factor, (len(rows), 1))])


def random_rotation(rng: np.random.Generator, dim: int) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(dim, dim)))[0]
