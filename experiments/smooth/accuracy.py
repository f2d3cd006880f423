"""The error of smooth_w1 on hard data, in one to five dimensions."""

from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator
from experiments.smooth.references import by_quadrature, random_rotation, with_common_factor

STATED = {1: 0.05, 2: 1, 3: 1, 4: 3, 5: 3}  # per cent
FINE_GRID = {2: 256, 3: 80, 4: 32, 5: 18}
SIGMAS: dict[int, list[float]] = {
    1: [0.02, 0.5, 1, 50],
    2: [0.2, 0.5, 1, 5],
    3: [0.5, 5],
    4: [1],
    5: [1],
}
FINE_CASES = {2: 10, 3: 4, 4: 2, 5: 1}
ROWS = 240


def hard_pairs(rng: np.random.Generator, n: int, dim: int) -> dict[str, Any]:
    """Pairs of samples whose sizes divide n."""

    def standardised(rows: np.ndarray) -> np.ndarray:
        return (rows - rows.mean(axis=0)) / rows.std(axis=0)

    shape, step = (2, n, dim), np.ones((1, dim)) / dim**0.5
    x, y = rng.normal(size=shape)
    centres = np.repeat(2 * rng.normal(size=(3, dim)), n // 3, axis=0)
    return {
        "null": (x, y),
        "equal moments": (standardised(x), standardised(rng.exponential(size=x.shape))),
        "heavy tails": rng.standard_t(4, shape) / 2**0.5,
        "lattice": rng.poisson(1, shape),
        "clusters": (centres + 0.2 * x, centres + 0.3 * y),
        "2 rows against 3": (x[:2], y[:3]),
        "scale": (x, 1.4 * y),
        "unequal axes": (x * np.geomspace(2, 0.02, dim), y * np.geomspace(2, 0.02, dim)),
        "jitter": (x, x + 0.02 * y),
        "shared outlier": (np.r_[x[1:], 25 * step], np.r_[y[1:], 25 * step]),
        "two close points": (0 * step, 0.05 * step),
        "split point": (0 * step, 0.4 * np.r_[step, -step]),
    }


def distance(x: np.ndarray, y: np.ndarray, sigma: float, resolution: int | None = None) -> float:
    """``smooth_w1`` on rows repeated to one size class, which saves compiling. NaN if refused."""
    x, y = (np.repeat(rows, ROWS // len(rows), axis=0) for rows in (x, y))
    try:
        return float(swjax.smooth_w1(x, y, sigma, resolution=resolution))
    except ValueError:
        return np.nan


def against_quadrature(key: jax.Array, dim: int, sigmas: list[float]) -> dict[str, float]:
    """Pairs on a line, spread over ``dim`` dimensions by a common factor and a rotation."""
    rng, errors = host_generator(key, dim), {}
    for sigma in sigmas:
        for name, (u, v) in hard_pairs(rng, ROWS if dim == 1 else 30, 1).items():
            factor = rng.normal(size=(1 if dim == 1 else 8, dim - 1))
            rotation = random_rotation(rng, dim)
            x, y = (with_common_factor(rows, factor) @ rotation for rows in (u, v))
            errors[f"{name}, σ = {sigma}"] = distance(x, y, sigma) / by_quadrature(u, v, sigma) - 1
    return errors


def against_fine_grid(key: jax.Array, dim: int, sigmas: list[float], num: int) -> dict[str, float]:
    """The first ``num`` pairs, which differ in all ``dim`` dimensions."""
    rng, errors = host_generator(key, dim, 1), {}
    for sigma in sigmas:
        for name, (x, y) in list(hard_pairs(rng, ROWS, dim).items())[:num]:
            truth = distance(x, y, sigma, FINE_GRID[dim])
            errors[f"{name}, σ = {sigma}"] = distance(x, y, sigma) / truth - 1
    return errors


def errors_in(key: jax.Array, dim: int, sigmas: list[float]) -> dict[str, dict[str, float]]:
    """Both comparisons in one cell, so that they share their compiled grids."""
    finer = against_fine_grid(key, dim, sigmas, FINE_CASES[dim]) if dim > 1 else {}
    return {"quadrature": against_quadrature(key, dim, sigmas), "finer grid": finer}


def main(run: Run) -> None:
    figure, summary = Figure(figsize=(7, 3.6), layout="constrained"), {}
    ax = figure.subplots()
    for dim in run.choose([1, 2, 3, 4, 5], quick=[1]):
        sigmas = run.choose(SIGMAS[dim], quick=[1.0])
        groups = run.cell(errors_in, dim=dim, sigmas=sigmas)
        for index, (name, errors) in enumerate(groups.items()):
            sizes = 100 * np.abs(list(errors.values()))
            if len(sizes):
                places = dim + 0.3 * index + np.linspace(-0.25, -0.05, len(sizes))
                label = f"against {name}" if dim == 2 else None
                ax.semilogy(places, sizes.clip(1e-4), ".", color=f"C{index}", label=label)
                summary[f"d = {dim}, {name}"] = {
                    "cases": len(sizes),
                    "refused": [case for case, error in errors.items() if np.isnan(error)],
                    "median %": np.nanmedian(sizes),
                    "worst %": np.nanmax(sizes),
                    "worst case": list(errors)[np.nanargmax(sizes)],
                }
        ax.hlines(STATED[dim], dim - 0.4, dim + 0.4, "k", label="stated" if dim == 1 else "")
    ax.set(xlabel="dimension", ylabel="error (%)")
    ax.legend(loc="lower right")
    run.finish(figure, summary)
