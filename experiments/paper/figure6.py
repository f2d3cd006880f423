"""Power against n on the Gaussian mean shift."""

from matplotlib.figure import Figure

from experiments.paper.comparison import draw_power
from experiments.runner import Run


def main(run: Run) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    ax = figure.subplots()
    rates = draw_power(run, ax, "mean", [20, 50, 80, 110, 140])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    run.finish(figure, rates)
