"""The adaptive test on nine problems from other papers, beside the best power that they report.

The best figure is the highest among the ten or so tests in the authors' own stored results. None
of these problems is in the design half.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from experiments.adaptive import suite
from experiments.adaptive.table_peers import TESTS, rejections
from experiments.adaptive.tables import Samples
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run

_DIM = 500


def four_modes(rng: Generator, n: int) -> Samples:
    centres = 20 * rng.choice([-1, 1], (2, n, 2))
    spreads = np.where((centres[1] > 0).all(axis=1, keepdims=True), 1.3, 1)
    x, y = rng.normal(size=(2, n, 2))
    return centres[0] + x, centres[1] + spreads * y


def perturbed(rng: Generator, n: int, dim: int, height: float) -> Samples:
    """Each axis has two perturbations, each a bump and a dip, and each cell has a random sign."""
    points = rng.random((4 * n, dim))
    signs = rng.choice([-1, 1], (2,) * dim)[tuple((2 * points).astype(int).T)]
    along = 2 * (4 * points % 1) - 1
    bumps = (1 - 2 * (np.floor(4 * points) % 2)) * np.exp(1 - 1 / np.maximum(1 - along**2, 1e-6))
    kept = 2 * rng.random(4 * n) < 1 + height * signs * bumps.prod(axis=1)
    return rng.random((n, dim)), points[kept][:n]


def blob(rng: Generator, n: int) -> Samples:
    return jax.device_get(
        jax.jit(suite.blob, static_argnums=1)(jax.random.key(rng.integers(2**31)), n)
    )


def autoregressive(rng: Generator, n: int) -> Samples:
    def rows(rho: float) -> np.ndarray:
        noise = rng.normal(size=(n, _DIM)) * np.r_[1, [(1 - rho**2) ** 0.5] * (_DIM - 1)]
        return lfilter([1], [1, -rho], noise, axis=1)

    return rows(0.5), rows(0.6)


def equicorrelated(rng: Generator, n: int) -> Samples:
    def rows(rho: float) -> np.ndarray:
        return rho**0.5 * rng.normal(size=(n, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(n, _DIM))

    return rows(0.5), rows(0.525)


def spheres(rng: Generator, n: int) -> Samples:
    points, noise = rng.normal(size=(2, 2, n, _DIM))
    x, y = points / np.linalg.norm(points, axis=2, keepdims=True)
    return x + 0.02 * noise[0], 1.015 * y + 0.02 * noise[1]


def cube(rng: Generator, n: int) -> Samples:
    x, y = rng.random((2, n, _DIM))
    y[:, :30] = 0.1 + 0.8 * y[:, :30]
    return x, y


class Cell(NamedTuple):
    sample: Callable[[Generator, int], Samples]
    n: int
    best: float


CELLS = {
    # Biggs, Schrab and Gretton (2023)
    "four modes": Cell(four_modes, 500, 0.22),
    "perturbed line": Cell(partial(perturbed, dim=1, height=0.3), 500, 0.605),
    "perturbed square": Cell(partial(perturbed, dim=2, height=0.6), 500, 0.485),
    # Kübler et al. (2022)
    "blob, 180": Cell(blob, 180, 0.56),
    "blob, 360": Cell(blob, 360, 0.98),
    # Santoro, Waghmare and Panaretos (2025)
    "autoregressive": Cell(autoregressive, 100, 0.955),
    "equicorrelated": Cell(equicorrelated, 100, 0.925),
    "spheres": Cell(spheres, 100, 0.975),
    "cube": Cell(cube, 100, 0.895),
}


def rate(key: jax.Array, name: str, test: str, trials: int) -> float:
    rng, (sample, n, _) = np.random.default_rng(jax.random.key_data(key).tolist()), CELLS[name]
    return float(np.mean(rejections(key, test, ((*sample(rng, n), None) for _ in range(trials)))))


def main(run: Run) -> None:
    trials = run.choose(dict.fromkeys(TESTS, 60) | {"adaptive": 200}, quick=dict.fromkeys(TESTS, 1))
    summary = {
        name: {"published": CELLS[name].best}
        | {test: run.cell(rate, name=name, test=test, trials=k) for test, k in trials.items()}
        for name in run.choose(list(CELLS), quick=["blob, 180"])
    }
    run.finish(draw_figures({name: row["adaptive"] for name, row in summary.items()}), summary)
