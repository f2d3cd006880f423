"""Time `sw_test` beside its peers at one size, and draw the ratios."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from matplotlib.figure import Figure

from experiments.benchmarks import peers
from experiments.timing import median_seconds

PEERS: dict[str, Callable] = {
    "swjax, jit": peers.with_swjax_compiled,
    "tuned NumPy": peers.with_numpy,
    "JAX, sorting": peers.with_jax_sort,
    "PyTorch, sorting": peers.with_torch_sort,
    "POT in SciPy": peers.with_pot,
}


def race(
    key: jax.Array,
    n: int,
    directions: int,
    permutations: int,
    p: int,
    against: dict[str, int],
    rounds: int,
    pause: float = 0.15,
) -> dict[str, float]:
    """Seconds for a whole test. A peer runs the permutations that `against` gives it, and its
    time is scaled up to the full number."""
    x, y = peers.gaussian_samples(n, n)
    calls: dict[str, Callable] = {
        "swjax": partial(peers.with_swjax, x, y, directions, permutations, p)
    }
    calls |= {name: partial(PEERS[name], x, y, directions, ran, p) for name, ran in against.items()}
    times = median_seconds(calls, rounds, pause)
    return {
        name: t * (permutations + 1) / (against.get(name, permutations) + 1)
        for name, t in times.items()
    }


def speedups(times: dict[str, float]) -> dict[str, float]:
    return {name: round(t / times["swjax"], 1) for name, t in times.items() if name != "swjax"}


def draw_speedups(cases: dict[str, dict[str, float]]) -> Figure:
    figure = Figure(figsize=(8, 1.2 + 0.6 * len(cases)), layout="constrained")
    ax, names = figure.subplots(), list(next(iter(cases.values())))
    for place, name in enumerate(names):
        ratios = [case.get(name, np.nan) for case in cases.values()]
        height = 0.8 / len(names)
        ax.bar_label(
            ax.barh(np.arange(len(cases)) + place * height, ratios, height, label=name), padding=2
        )
    ax.set_yticks(np.arange(len(cases)) + 0.25, list(cases))
    ax.set(xscale="log", xlabel="times faster than the peer")
    ax.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=len(names))
    return figure


def draw_figures(figures: dict[str, float]) -> Figure:
    figure = Figure(figsize=(8, 2 + len(figures) / 5), layout="constrained")
    ax = figure.subplots()
    ax.bar_label(ax.barh(list(figures), list(figures.values())), fmt="%.2f", padding=2)
    ax.invert_yaxis()
    return figure
