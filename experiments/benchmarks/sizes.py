"""Sizes that change: compilations, the cost of a new size, early stopping, and memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.benchmarks.peers import gaussian_samples
from experiments.flights import flights
from experiments.fresh_process import gigabytes, in_new_process
from experiments.runner import Run
from experiments.timing import seconds

DIM = 20
TESTS: dict[str, Callable] = {
    "sw_test": swjax.sw_test,
    "adaptive_test": swjax.adaptive_test,
    "mmd_test": swjax.mmd_test,
    "projected_wasserstein_test": swjax.projected_wasserstein_test,
    "smooth_w1_test": partial(swjax.smooth_w1_test, sigma=1.0),
}
FLIGHT_COLUMNS = ["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time", "distance"]


def _count_compilations() -> list[bool]:
    """A list that gains a True for each program that XLA compiles from now on."""
    compiled: list[bool] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: compiled.append(
            event.endswith("backend_compile_duration")
        )
    )
    return compiled


def _widths(test: str) -> int:
    key, compiled = jax.random.key(0), _count_compilations()
    for width in range(9, 33):
        TESTS[test](key, *gaussian_samples(200, 200, width))
    return sum(compiled)


def widths(key: jax.Array, test: str) -> int:
    return in_new_process(partial(_widths, test))


def _many_programs(count: int) -> float:
    """Each number of directions has a program of its own."""
    x, y = gaussian_samples(30, 30, 4)
    for number in range(count):
        swjax.sw_test(jax.random.key(0), x, y, num_projections=2 + number, num_permutations=19)
    return gigabytes()


def many_programs(key: jax.Array, count: int) -> float:
    return in_new_process(partial(_many_programs, count))


def _random_pairs(test: str, pairs: int) -> dict[str, float]:
    key, ratios = jax.random.key(0), []
    compiled = _count_compilations()
    # One pair has equal sizes, for which sw_test has a kernel of its own.
    for n, m in [(200, 200), *np.random.default_rng(0).integers(170, 241, (pairs - 1, 2))]:
        call = partial(TESTS[test], key, *gaussian_samples(n, m, DIM))
        ratios.append(seconds(call) / seconds(call))
    return {"compilations": sum(compiled), "a new size over a warm call": np.median(ratios)}


def random_pairs(key: jax.Array, test: str, pairs: int) -> dict[str, float]:
    return in_new_process(partial(_random_pairs, test, pairs))


def stopping(key: jax.Array, test: str, trials: int) -> float:
    """The median time of a true null with 10⁶ permutations and stop_after=10, over 999 plain."""
    ratios = []
    for x, y in np.random.default_rng(0).normal(size=(trials, 2, 200, DIM)):
        call = partial(TESTS[test], key, x, y)
        ratios.append(seconds(partial(call, num_permutations=10**6, stop_after=10)) / seconds(call))
    return float(np.median(ratios))


def _many_sizes(test: str, count: int, largest: int, permutations: int) -> float:
    rng, every = np.random.default_rng(0), np.arange(50, largest + 1)
    sizes = rng.choice(every, count, replace=False, p=1 / every / np.sum(1 / every))
    sizes[sizes.argmax()] = largest
    # Every other pair has equal sizes.
    for n, m in zip(sizes, np.where(np.arange(count) % 2, sizes, np.roll(sizes, 1)), strict=True):
        TESTS[test](jax.random.key(0), *gaussian_samples(n, m, DIM), num_permutations=permutations)
    return gigabytes()


def many_sizes(key: jax.Array, **settings: Any) -> float:
    """The peak memory of one process that meets all these sizes."""
    return in_new_process(partial(_many_sizes, **settings))


def _daily_flights(days: int) -> dict[str, list]:
    table = flights().dropna(subset=FLIGHT_COLUMNS)
    reference, sizes, memory = table[FLIGHT_COLUMNS].sample(1000, random_state=0), [], []
    for day, (_, batch) in zip(range(days), table.groupby(["month", "day"]), strict=False):
        swjax.adaptive_test(jax.random.key(day), reference, batch[FLIGHT_COLUMNS])
        sizes.append(len(batch))
        memory.append(gigabytes("VmRSS"))
    return {"rows": sizes, "GB": memory}


def daily_flights(key: jax.Array, days: int) -> dict[str, list]:
    return in_new_process(partial(_daily_flights, days))


def main(run: Run) -> None:
    tests, pairs, trials = run.choose((list(TESTS), 50, 21), quick=(["mmd_test"], 2, 1))
    summary: dict[str, Any] = {
        test: run.cell(random_pairs, test=test, pairs=pairs)
        | {"stopped over plain": run.cell(stopping, test=test, trials=trials)}
        for test in tests
    }
    for test in tests[:3]:
        summary[test]["compilations for 24 widths"] = run.cell(widths, test=test)
    programs = run.choose(300, quick=1)
    summary[f"peak GB after {programs} shapes"] = run.cell(many_programs, count=programs)
    count, largest = run.choose((500, 5000), quick=(2, 60))
    for test, permutations in zip(tests, (19, 999), strict=False):
        settings = {"count": count, "largest": largest, "permutations": permutations}
        summary[test][f"peak GB after {count} sizes"] = run.cell(many_sizes, test=test, **settings)

    year = run.cell(daily_flights, days=run.choose(365, quick=1))
    summary["flights"] = {
        "different sizes": len(set(year["rows"])),
        "GB after day": {
            day: year["GB"][day - 1] for day in (1, 7, 45, 365) if day <= len(year["GB"])
        },
    }
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    for ax, (name, values) in zip(figure.subplots(2, sharex=True), year.items(), strict=True):
        ax.plot(range(1, len(values) + 1), values)
        ax.set(ylabel=name, ylim=(0, 1.15 * max(values)))
    ax.set(xlabel="day of 2013")
    run.finish(figure, summary)
