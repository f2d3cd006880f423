"""Whole tests on the present device, beside JAX and PyTorch sorting for each permutation."""

import itertools
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np

import swjax
from experiments.benchmarks import peers
from experiments.benchmarks.functions import contest
from experiments.benchmarks.race import draw_speedups, race, speedups
from experiments.runner import Run
from experiments.timing import median_seconds, seconds

# n = m, directions, permutations, the permutations that the peers run on a CPU, and rounds.
CASES = [(140, 140, 200, 200, 31), (1000, 1000, 999, 9, 7), (10_000, 1000, 999, 1, 3)]


def largest(key: jax.Array, n: int, directions: int, permutations: int) -> dict:
    call = partial(peers.with_swjax, *peers.gaussian_samples(n, n), directions, permutations, 2)
    times = {"first call": seconds(call), "warm call": seconds(call)}
    memory = jax.devices()[0].memory_stats() or {}
    return times | {"peak device bytes": memory.get("peak_bytes_in_use")}


def bytes_per_second(key: jax.Array, size: int) -> float:
    """Of one pass that reads and writes so many floats."""
    values = jax.random.uniform(key, (size,))
    return 8 * size / median_seconds({"pass": partial(jnp.negative, values)}, 9)["pass"]


def shifted(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    x, y = jax.random.normal(key, (2, n, 10))
    return x, y + 0.2


def other_calls(key: jax.Array, sizes: list[int], trials: int) -> dict[str, float]:
    calls: dict[str, Callable] = {}
    for n in sizes:
        samples = peers.gaussian_samples(n, n, 20)
        for how, test in ("plain", swjax.adaptive_test), ("jit", jax.jit(swjax.adaptive_test)):
            calls[f"adaptive_test, n = {n:,}, {how}"] = partial(test, key, *samples)
    for name in "sw_test", "adaptive_test":
        study = partial(swjax.power, key, shifted, getattr(swjax, name), 100, num_trials=trials)
        calls[f"power of {name}, {trials:,} trials"] = study
    return median_seconds(calls, rounds=5)


def long_calls(key: jax.Array, n: int) -> dict[str, float]:
    """Warm plain calls on n rows a side, or on as many as a function takes."""
    x, y = peers.gaussian_samples(n, n, 10)
    half, groups = n // 2, np.arange(n // 5) % 4
    calls: dict[str, Callable] = {
        f"interval, n = {n:,}": partial(swjax.sliced_wasserstein_interval, key, x, y),
        f"adaptive_test, n = {half:,}": partial(swjax.adaptive_test, key, x[:half], y[:half]),
        f"compare, {len(groups):,} rows": partial(swjax.compare, key, x[: len(groups)], groups),
    }
    return median_seconds(calls, rounds=1)


def main(run: Run) -> None:
    on_cpu, summary, ratios = jax.default_backend() == "cpu", {}, {}
    if not on_cpu or run.size == "full":  # first, so that the peak is its own
        n, directions = run.choose((10**6, 100), quick=(8, 8))
        summary["largest"] = run.cell(largest, n=n, directions=directions, permutations=999)
    bandwidth = run.cell(bytes_per_second, size=run.choose(2**28, quick=8))
    names = ["swjax, jit", "JAX, sorting", *(["PyTorch, sorting"] if find_spec("torch") else [])]
    for n, directions, permutations, few, rounds in run.choose(CASES, quick=[(8, 8, 19, 19, 1)]):
        against = {name: few if on_cpu and "sorting" in name else permutations for name in names}
        for p in run.choose([2, 1], quick=[1]):
            size = {"n": n, "directions": directions, "permutations": permutations, "p": p}
            times = run.cell(race, **size, against=against, rounds=rounds, pause=0.15 * on_cpu)
            label = f"n = {n:,}, L = {directions:,}, p = {p}"
            ratios[label] = speedups(times)
            # Any kernel that stores the reordered labels writes and reads one bit an element.
            summary[label] = times | {"floor": 2 * n * directions * permutations / 4 / bandwidth}
    if run.size != "quick":
        summary |= run.cell(other_calls, sizes=[200, 10_000], trials=1000)
    if not on_cpu and run.size != "quick":
        summary |= run.cell(long_calls, n=10**6)
        for name, n in itertools.product(
            ["sliced_wasserstein_cost", "its gradient"], [10**4, 10**5]
        ):
            times = run.cell(contest, name=name, shape=(n, n, 64), on_device=True)
            summary[f"{name}, n = {n:,}"] = times["warm"]
    run.finish(draw_speedups(ratios), summary)
