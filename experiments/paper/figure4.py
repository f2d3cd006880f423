"""The time of each test against n on ball vs sphere, on each device present."""

from matplotlib.figure import Figure

from experiments.paper.comparison import STYLES, devices_present, tests_to_run, warm_seconds
from experiments.runner import Run


def main(run: Run) -> None:
    tests, (sizes, rounds) = (
        tests_to_run(run),
        run.choose(([50, 200, 800], 5), quick=([8], 1)),
    )
    devices = list(devices_present())
    figure = Figure(figsize=(2 + 4.5 * len(devices), 3.6), layout="constrained")
    axes, times = figure.subplots(1, len(devices), sharey=True, squeeze=False)[0], {}
    for ax, device in zip(axes, devices, strict=True):
        cells = [
            run.cell(warm_seconds, scenario="ball", tests=tests, n=n, device=device, rounds=rounds)
            for n in sizes
        ]
        for test in tests:
            style = {"marker": "o", **STYLES[test]}
            ax.loglog(sizes, [1000 * cell[test] for cell in cells], label=test, **style)
        ax.set(xlabel="n", ylabel="milliseconds for one test", title=f"Ball vs sphere, {device}")
        ax.set_xticks(sizes, map(str, sizes))
        ax.set_xticks([], minor=True)
        times[device] = dict(zip(sizes, cells, strict=True))
    axes[-1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    run.finish(figure, times)
