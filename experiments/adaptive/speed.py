"""The adaptive test's time beside MMD-FUSE, its growth with the rows, and its peak memory."""

from collections.abc import Callable
from functools import partial

import jax

import swjax
from experiments.adaptive.fuse import mmd_fuse
from experiments.benchmarks.peers import gaussian_samples
from experiments.benchmarks.race import draw_figures
from experiments.fresh_process import first_call
from experiments.runner import Run
from experiments.timing import median_seconds


def ratios(key: jax.Array, sizes: list[int], dim: int, rounds: int) -> dict[str, float]:
    """MMD-FUSE at the first size, and the later sizes, over the adaptive test at the first."""
    first = gaussian_samples(sizes[0], sizes[0], dim)
    calls: dict[str, Callable] = {"base": partial(swjax.adaptive_test, key, *first)}
    calls["MMD-FUSE"] = partial(mmd_fuse, key, *first)
    calls |= {
        f"n = {n:,}": partial(swjax.adaptive_test, key, *gaussian_samples(n, n, dim))
        for n in sizes[1:]
    }
    (_, base), *others = median_seconds(calls, rounds).items()
    return {f"{name} over n = {sizes[0]:,}": time / base for name, time in others}


def call(n: int) -> swjax.AdaptiveResult:
    return swjax.adaptive_test(jax.random.key(0), *gaussian_samples(n, n))


def large_call(n: int) -> swjax.AdaptiveResult:
    return swjax.adaptive_test(jax.random.key(0), *gaussian_samples(n, n, 20))


def row_limit(key: jax.Array) -> dict[str, float]:
    """Both times include compilation, which the third call measures."""
    large, tenth, tiny = (first_call(partial(large_call, n)) for n in (500_000, 50_000, 1100))
    ratio = (large["seconds"] - tiny["seconds"]) / (tenth["seconds"] - tiny["seconds"])
    return {"a million rows over 100,000": ratio, "peak GB at a million": large["peak GB"]}


def peak_memory(key: jax.Array, n: int) -> dict[str, float]:
    return {f"peak GB at n = m = {n:,}": first_call(partial(call, n))["peak GB"]}


def main(run: Run) -> None:
    sizes, dim, rounds = run.choose(([1000, 100, 10_000], 60, 3), quick=([8], 5, 1))
    found = run.cell(ratios, sizes=sizes, dim=dim, rounds=rounds)
    if run.size != "quick":
        found |= run.cell(peak_memory, n=20_000) | run.cell(row_limit)
    run.finish(draw_figures(found), found)
