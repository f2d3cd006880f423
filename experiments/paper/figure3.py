"""The time of each test on the mean shift at n = m = 140, on each device present."""

import numpy as np
from matplotlib.figure import Figure

from experiments.paper.comparison import devices_present, tests_to_run, warm_seconds
from experiments.runner import Run


def main(run: Run) -> None:
    tests, (n, rounds) = tests_to_run(run), run.choose((140, 100), quick=(8, 1))
    times = {
        device: run.cell(
            warm_seconds, scenario="mean", tests=tests, n=n, device=device, rounds=rounds
        )
        for device in devices_present()
    }
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    ax, height = figure.subplots(), 0.8 / len(times)
    for place, (device, seconds) in enumerate(times.items()):
        lengths = [1000 * seconds[test] for test in tests]
        bars = ax.barh(np.arange(len(tests)) + place * height, lengths, height, label=device)
        ax.bar_label(bars, fmt="%.3g", padding=2)
    ax.set_yticks(range(len(tests)), tests)
    ax.set(xscale="log", xlabel="milliseconds for one test", title=f"Mean shift, n = m = {n}")
    ax.margins(x=0.12)
    ax.invert_yaxis()
    ax.legend()
    run.finish(figure, times)
