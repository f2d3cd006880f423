"""The time of smooth_w1 against n, and against exact transport on noisy copies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import ot
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator
from experiments.timing import median_seconds


def against_noisy_copies(key: jax.Array, n: int, rounds: int) -> dict[str, float]:
    rng = host_generator(key)
    x, y = rng.normal(size=(2, n, 2))
    a, b = (np.repeat(rows, 8, axis=0) + rng.normal(size=(8 * n, 2)) for rows in (x, y))
    functions: dict[str, Callable[[], Any]] = {
        "smooth_w1": partial(swjax.smooth_w1, x, y, 1.0),
        "noisy copies": lambda: ot.emd2([], [], ot.dist(a, b, "euclidean"), numItermax=10**8),
    }
    times = median_seconds(functions, rounds)
    excess = float(functions["noisy copies"]() / functions["smooth_w1"]()) - 1
    return {**times, "ratio": times["noisy copies"] / times["smooth_w1"], "excess": excess}


def seconds(key: jax.Array, dim: int, sizes: list[int], rounds: int) -> list[float]:
    rng = host_generator(key, dim)
    samples = {str(n): rng.normal(size=(2, n, dim)) for n in sizes}
    calls = {n: partial(swjax.smooth_w1, x, y, 1.0) for n, (x, y) in samples.items()}
    return list(median_seconds(dict(calls), rounds).values())


def main(run: Run) -> None:
    n, rounds = run.choose((200, 5), quick=(3, 1))
    summary = {"d = 2, against noisy copies": run.cell(against_noisy_copies, n=n, rounds=rounds)}
    growing = [200, 10**4, 10**5, 10**6]
    plan = run.choose({1: growing, 2: growing[:3], 3: growing[:3], 4: [200], 5: [200]}, quick={})
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    ax = figure.subplots()
    for dim, sizes in plan.items():
        summary[f"d = {dim}"] = run.cell(seconds, dim=dim, sizes=sizes, rounds=3)
        ax.loglog(sizes, summary[f"d = {dim}"], "o-", label=f"d = {dim}")
    peer = summary["d = 2, against noisy copies"]["noisy copies"]
    ax.loglog(n, peer, "k*", markersize=10, label="noisy copies, d = 2")
    ax.set(xlabel="n = m", ylabel="seconds")
    ax.legend(fontsize="small", loc="lower right")
    run.finish(figure, summary)
