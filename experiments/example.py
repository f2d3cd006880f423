"""Tell MNIST sixes from a mixture of sixes and nines."""

import sys
from pathlib import Path

import jax
from matplotlib.figure import Figure

import swjax
from experiments.mnist import draw_mixture


def main(picture: Path, n: int = 300) -> None:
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
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=110)
    print(f"The null distributions are in {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "results/mnist.png"))
