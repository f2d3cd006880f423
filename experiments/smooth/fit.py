"""The error of a fitted Gaussian's parameters against n, and a fitted two-mode mixture."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys

MEAN, SCALE = np.array([2.0, -1.0]), 1.5
MODES = np.array([[-2.0, 1.0], [2.0, 0.0]])


def gaussian(key: jax.Array, params: dict[str, jax.Array], n: int) -> jax.Array:
    """Equal shares of the rows around each of the means."""
    means = params["means"][jnp.arange(n) % len(params["means"])]
    return means + jnp.exp(params["log_scale"]) * jax.random.normal(key, means.shape)


def smooth(key: jax.Array, sample: jax.Array, data: jax.Array) -> jax.Array:
    return swjax.smooth_w1(sample, data, 1.0)


def sliced(key: jax.Array, sample: jax.Array, data: jax.Array) -> jax.Array:
    return swjax.sliced_wasserstein_cost(sample, data, swjax.uniform_directions(key, 8, 2))


LOSSES = {"sliced cost": sliced, "smooth W1": smooth}


def fit_each(
    key: jax.Array, datasets: np.ndarray, start: Any, loss: str, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, steps))
    params = {"means": np.array(start), "log_scale": 0.0}
    fits = [
        swjax.fit(k, gaussian, params, data, LOSSES[loss], optimizer=optimizer, num_steps=steps)[0]
        for k, data in zip(trial_keys(key, len(datasets)), datasets, strict=True)
    ]
    return np.array([p["means"] for p in fits]), np.exp([p["log_scale"] for p in fits])


def errors(key: jax.Array, loss: str, n: int, trials: int, steps: int) -> dict[str, float]:
    """In standard deviations: root mean square from the truth, and worst from the sample."""
    datasets = host_generator(key, n).normal(MEAN, SCALE, (trials, n, 2))
    means, scales = fit_each(key, datasets, [[0, 0]], loss, steps)
    fitted = np.c_[means[:, 0], scales] / SCALE
    sample = np.c_[datasets.mean(axis=1), np.sqrt(datasets.var(axis=1).mean(axis=1))] / SCALE
    truth = np.r_[MEAN, SCALE] / SCALE
    return {
        "from the truth": np.sqrt(np.mean((fitted - truth) ** 2)),
        "sample moments from the truth": np.sqrt(np.mean((sample - truth) ** 2)),
        "worst location from the sample's": np.abs(fitted - sample)[:, :2].max(),
        "worst scale from the sample's": np.abs(fitted - sample)[:, 2].max(),
    }


def mixture(key: jax.Array, n: int, steps: int) -> dict[str, np.ndarray]:
    data = host_generator(key).normal(np.tile(MODES, (n // 2, 1)), 0.5)
    means, scales = fit_each(key, data[None], [[-0.1, 0], [0.1, 0]], "smooth W1", steps)
    return {"data": data, "means": means[0], "scale": scales[0]}


def main(run: Run) -> None:
    sizes, trials, steps = run.choose(([50, 200, 800], 4, 300), quick=([4], 1, 1))
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    summary: dict[str, Any] = {}
    for loss in run.choose(list(LOSSES), quick=["sliced cost"]):
        cells = [run.cell(errors, loss=loss, n=n, trials=trials, steps=steps) for n in sizes]
        summary[loss] = {name: np.round([cell[name] for cell in cells], 4) for name in cells[0]}
        left.loglog(sizes, summary[loss]["from the truth"], "o-", label=loss)
    left.loglog(sizes, summary[loss]["sample moments from the truth"], "k:", label="sample moments")
    left.set(xlabel="n", ylabel="error, in standard deviations", title="Location and scale")
    left.legend()
    if run.size != "quick":
        found = run.cell(mixture, n=500, steps=steps)
        right.plot(*np.transpose(found["data"]), ".", color="0.7", markersize=3)
        circle = 2 * found["scale"] * np.exp(1j * np.linspace(0, 2 * np.pi))
        for x, y in found["means"]:
            right.plot(x + circle.real, y + circle.imag, "C1", x, y, "C1+")
        right.set(aspect="equal", title="Fitted modes, with circles of two deviations")
        summary["mixture"] = {"means": found["means"], "scale": found["scale"]}
    run.finish(figure, summary)
