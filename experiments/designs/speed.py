"""The time under each design over that of the free test, and its growth with the units."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run
from experiments.timing import median_seconds
from swjax import Design


def designs(n: int) -> dict[str, Design | None]:
    """For n rows a side: n pairs, strata of ten rows, and clusters of two."""
    rows = np.arange(n)
    clusters, strata = (rows // 2, n + rows // 2), (rows // 5,) * 2
    return {
        "free": None,
        "paired": Design(paired=True),
        "strata": Design(strata=strata),
        "clusters": Design(clusters=clusters),
        "clusters in strata": Design(clusters=clusters, strata=(rows // 10,) * 2),
        "serial": Design(serial=True),
        "where": Design(where=(rows > 0, rows > 1)),
    }


def times(key: jax.Array, test: str, n: int, rounds: int) -> dict[str, float]:
    x, y = np.random.default_rng(0).normal(size=(2, n, 20))
    # A fixed number of directions, since the default grows with n.
    options = {"num_projections": 64} if test == "sw_test" else {}
    call = partial(getattr(swjax, test), key, x, y, **options)
    calls: dict[str, Callable] = {
        name: partial(call, design=design) for name, design in designs(n).items()
    }
    return median_seconds(calls, rounds)


def main(run: Run) -> None:
    tests, plan = run.choose(
        (["sw_test", "adaptive_test"], {1000: 7, 10_000: 3}), quick=(["mmd_test"], {20: 1})
    )
    summary = {}
    for test in tests:
        found = {n: run.cell(times, test=test, n=n, rounds=rounds) for n, rounds in plan.items()}
        for n, seconds in found.items():
            summary[f"{test}, n = {n:,}, over free"] = {
                name: t / seconds["free"] for name, t in seconds.items()
            }
        small, large = found[min(plan)], found[max(plan)]
        summary[f"{test}, n = {max(plan):,} over {min(plan):,}"] = {
            name: large[name] / small[name] for name in small
        }
    run.finish(
        draw_figures({name: max(ratios.values()) for name, ratios in summary.items()}), summary
    )
