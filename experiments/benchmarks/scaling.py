"""Unequal sizes, ten times the rows, the first call, and peak memory."""

import statistics
from collections.abc import Callable
from functools import partial

import jax

from experiments.benchmarks import peers
from experiments.benchmarks.race import draw_figures
from experiments.fresh_process import first_call
from experiments.runner import Run
from experiments.timing import median_seconds, seconds


def call(
    n: int, m: int, directions: int, permutations: int, p: int, peer: Callable = peers.with_swjax
) -> float:
    return peer(*peers.gaussian_samples(n, m), directions, permutations, p)


def relative_times(
    key: jax.Array, sizes: list[list[int]], directions: int, permutations: int, p: int
) -> dict:
    """Each later size's time over the first's."""
    calls: dict[str, Callable] = {
        f"{n:,} vs {m:,}": partial(
            peers.with_swjax, *peers.gaussian_samples(n, m), directions, permutations, p
        )
        for n, m in sizes
    }
    (base, base_time), *others = median_seconds(calls, rounds=7).items()
    return {f"{name} over {base}, p = {p}": time / base_time for name, time in others}


def first_call_over_pot(key: jax.Array, n: int, permutations: int, rounds: int) -> dict:
    arguments = n, n, n, permutations, 2
    with_pot = partial(call, *arguments, peers.with_pot)
    with_pot()
    ratios = [
        first_call(partial(call, *arguments))["seconds"] / seconds(with_pot) for _ in range(rounds)
    ]
    return {"first call over one POT test": statistics.median(ratios)}


def peak_memory(key: jax.Array, n: int, directions: int, permutations: int) -> dict:
    peak = first_call(partial(call, n, n, directions, permutations, 2))["peak GB"]
    return {f"peak GB at n = m = {n:,}": peak}


def main(run: Run) -> None:
    unequal, rows = [[1000, 1000], [700, 1300], [100, 1900]], [[1000, 1000], [10_000, 10_000]]
    cases = [(unequal, 200, 999, p) for p in (2, 1)] + [(rows, 100, 199, p) for p in (2, 1)]
    found: dict[str, float] = {}
    for sizes, directions, permutations, p in run.choose(
        cases, quick=[([[8, 8], [7, 9]], 8, 19, 1)]
    ):
        found |= run.cell(
            relative_times, sizes=sizes, directions=directions, permutations=permutations, p=p
        )
    if run.size != "quick":
        found |= run.cell(first_call_over_pot, n=140, permutations=200, rounds=5)
    n, directions, permutations = run.choose((100_000, 64, 999), quick=(8, 8, 19))
    found |= run.cell(peak_memory, n=n, directions=directions, permutations=permutations)

    run.finish(draw_figures(found), found)
