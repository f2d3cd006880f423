"""The whole test beside tuned NumPy, sorting JAX, and POT inside SciPy."""

from experiments.benchmarks.race import draw_speedups, race, speedups
from experiments.runner import Run

# n = m, directions, permutations, the permutations that the two slow peers run, and rounds.
CASES = [(140, 140, 200, 200, 15), (1000, 200, 999, 19, 7), (10_000, 100, 199, 3, 7)]


def main(run: Run) -> None:
    ratios = {}
    for n, directions, permutations, few, rounds in run.choose(CASES, quick=[(8, 8, 19, 19, 1)]):
        against = {"tuned NumPy": permutations, "JAX, sorting": few, "POT in SciPy": few}
        for p in run.choose([2, 1], quick=[1]):
            size = {"n": n, "directions": directions, "permutations": permutations, "p": p}
            times = run.cell(race, **size, against=against, rounds=rounds)
            ratios[f"n = {n:,}, L = {directions}, B = {permutations}, p = {p}"] = speedups(times)
    run.finish(draw_speedups(ratios), ratios)
