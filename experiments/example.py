"""Say how two species of penguin differ, and tell MNIST sixes from sixes with some nines."""

import sys
from pathlib import Path

import jax
import matplotlib
from matplotlib.figure import Figure
from plotnine.data import penguins

import swjax
from experiments.mnist import draw_mixture

SPECIES = "Adelie", "Chinstrap"


def penguin_test() -> swjax.AdaptiveResult:
    """The Palmer penguins of Gorman, Williams and Fraser (2014), as plotnine ships them."""
    x, y = (penguins[penguins.species == name].drop(columns="species") for name in SPECIES)
    return swjax.adaptive_test(jax.random.key(0), x, y)


def compare_penguins(picture: Path) -> None:
    result = penguin_test()
    print(result.summary(group_names=SPECIES))
    swjax.plot.differences(result, group_names=SPECIES).savefig(picture, dpi=90)
    print(f"The distributions are in {picture}\n")


def compare_digits(picture: Path, n: int = 300) -> None:
    x_key, null_key, mixture_key, test_key = jax.random.split(jax.random.key(0), 4)
    sixes = draw_mixture(x_key, n, 0.0)[0]
    others = {
        "sixes vs other sixes": draw_mixture(null_key, n, 0.0)[0],
        "sixes vs 85% sixes and 15% nines": draw_mixture(mixture_key, n, 0.15)[0],
    }
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for ax, (title, y) in zip(figure.subplots(1, 2, sharex=True), others.items(), strict=True):
        result = swjax.sw_test(test_key, sixes, y)
        verdict = "they differ" if result.reject else "no difference found"
        print(f"{title}, {n} images each: p = {result.pvalue:.3f}, {verdict}")
        swjax.plot.null_distribution(result, ax).set_title(title)
    figure.savefig(picture, dpi=110)
    print(f"The null distributions are in {picture}")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    compare_penguins(folder / "penguins.png")
    compare_digits(folder / "mnist.png")


if __name__ == "__main__":
    matplotlib.use("Agg")
    main(Path(sys.argv[1] if sys.argv[1:] else "results"))
