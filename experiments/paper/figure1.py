"""Power against n on the covariance shift, ball vs sphere and the MNIST mixture."""

from matplotlib.figure import Figure

from experiments.paper.comparison import draw_power
from experiments.runner import Run

SIZES = {
    "cov": [20, 40, 60, 100, 140],
    "ball": [25, 50, 100, 150, 250],
    "mnist": [40, 80, 120, 160, 240],
}


def main(run: Run) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = dict(zip(SIZES, figure.subplots(1, 3, sharey=True), strict=True))
    rates = {name: draw_power(run, ax, name, SIZES[name]) for name, ax in axes.items()}
    for ax in axes.values():
        ax.legend().remove()
        ax.label_outer()
    figure.legend(*axes["cov"].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    run.finish(figure, rates)
