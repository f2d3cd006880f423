"""Large tests on the present device, beside JAX and PyTorch sorting for each permutation."""

from importlib.util import find_spec

import jax

from experiments.benchmarks import peers
from experiments.benchmarks.race import draw_speedups, race, speedups
from experiments.runner import Run
from experiments.timing import seconds

# n = m, directions, permutations, and the permutations that the peers run on a CPU.
CASES = [(140, 140, 200, 200), (1000, 1000, 999, 9), (10_000, 1000, 999, 1)]


def largest(key: jax.Array, n: int, directions: int, permutations: int) -> dict:
    x, y = peers.gaussian_samples(n, n)
    first_call = seconds(lambda: peers.with_swjax(x, y, directions, permutations, 2))
    memory = jax.devices()[0].memory_stats() or {}
    return {"seconds": first_call, "peak device bytes": memory.get("peak_bytes_in_use")}


def main(run: Run) -> None:
    on_cpu, summary, ratios = jax.default_backend() == "cpu", {}, {}
    if not on_cpu or run.size == "full":  # first, so that the peak is its own
        n, directions = run.choose((10**6, 100), quick=(8, 8))
        summary["largest"] = run.cell(largest, n=n, directions=directions, permutations=999)
    names = ["JAX, sorting", *(["PyTorch, sorting"] if find_spec("torch") else [])]
    for n, directions, permutations, few in run.choose(CASES, quick=[(8, 8, 19, 19)]):
        against = dict.fromkeys(names, few if on_cpu else permutations)
        for p in run.choose([2, 1], quick=[1]):
            size = {"n": n, "directions": directions, "permutations": permutations, "p": p}
            times = run.cell(race, **size, against=against, rounds=1 if on_cpu else 7)
            label = f"n = {n:,}, L = {directions:,}, p = {p}"
            ratios[label] = speedups(times)
            # Any kernel that stores the reordered labels writes and reads one bit an element.
            floor_bytes = 2 * n * directions * permutations / 4
            summary[label] = {
                **ratios[label],
                "seconds": times["swjax"],
                "floor bytes": floor_bytes,
            }
    run.finish(draw_speedups(ratios), summary)
