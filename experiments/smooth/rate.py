"""Smooth and plain W1 between two samples of one law, against n."""

import jax
import numpy as np
import ot
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator
from experiments.smooth.references import random_rotation

# Each law's title, its dimension, whether it lies on a sphere, and its trials.
NORMAL = [("d = 2", 2, False, 60), ("d = 3", 3, False, 15), ("d = 5", 5, False, 4)]
EMBEDDED = [("circle", 2, True, 60), ("sphere", 3, True, 15)]
LARGER_SPACE = 20


def mean_distances(key: jax.Array, dim: int, embedded: bool, n: int, trials: int) -> list[float]:
    """The mean of the smooth distance, and of the plain one on the first few pairs."""
    rng = host_generator(key, dim, embedded, n)
    pairs = rng.normal(size=(trials, 2, n, dim))
    if embedded:
        on_sphere = 2 * pairs / np.linalg.norm(pairs, axis=-1, keepdims=True)
        pairs = on_sphere @ random_rotation(rng, LARGER_SPACE)[:dim]
    smooth = [swjax.smooth_w1(x, y, 1.0) for x, y in pairs]
    few = pairs[: max(4, 5000 // n)]
    plain = [ot.emd2([], [], ot.dist(x, y, "euclidean"), numItermax=10**8) for x, y in few]
    return [float(np.mean(smooth)), float(np.mean(plain))]


def main(run: Run) -> None:
    sizes = run.choose([50, 250, 1250], quick=[3, 4])
    panels = run.choose(
        {"Standard normal": NORMAL, f"Radius 2, in d = {LARGER_SPACE}": EMBEDDED},
        quick={"Standard normal": [("d = 1", 1, False, 1)]},
    )
    figure, summary = Figure(figsize=(9, 4.4), layout="constrained"), {}
    for ax, (title, laws) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=False):
        for index, (name, dim, embedded, trials) in enumerate(laws):
            settings = {"dim": dim, "embedded": embedded, "trials": trials}
            means = np.array([run.cell(mean_distances, n=n, **settings) for n in sizes])
            slopes = np.polyfit(np.log(sizes), np.log(means), 1)[0]
            summary[name] = dict(zip(("smooth", "plain"), slopes, strict=True))
            for values, kind, style in zip(means.T, summary[name], ("o-", "s--"), strict=True):
                label = f"{name}, {kind}: {summary[name][kind]:.2f}"
                ax.loglog(sizes, values, style, color=f"C{index}", label=label)
        ax.set(title=title, xlabel="n = m", ylabel="mean distance", ylim=(0.025, 2))
        ax.legend(fontsize="small", title="slope", loc="lower left")
    run.finish(figure, summary)
