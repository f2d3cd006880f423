"""Train an MNIST generator on the sliced distance under one `jit`, and test it as it learns.

The batch is sharded over all devices. Set JAX_NUM_CPU_DEVICES=4 to try that on a CPU.
"""

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

import swjax
from experiments.mnist import digits
from experiments.runner import Run

LATENT, HIDDEN, BATCH = 16, 128, 128


def generate(key: jax.Array, params: list[jax.Array]) -> jax.Array:
    noise = jax.random.normal(key, (BATCH, LATENT), out_sharding=jax.P("batch"))
    return jax.nn.sigmoid(jax.nn.relu(noise @ params[0]) @ params[1] + params[2])


def train(key: jax.Array, epochs: int, steps: int, side: int) -> dict[str, list]:
    """After each epoch of so many steps: the loss, and the test against images held out."""
    step = 28 // side
    images = np.concatenate([*digits().values()]).reshape(-1, side, step, side, step).mean((2, 4))
    images = np.random.default_rng(0).permutation(images.reshape(-1, side**2))
    optimizer = optax.adam(0.01)

    def update(state: tuple, inputs: tuple[jax.Array, jax.Array]) -> tuple[tuple, jax.Array]:
        (params, memory), (noise_key, loss_key), batch = (
            state,
            jax.random.split(inputs[0]),
            inputs[1],
        )

        def loss(params: list[jax.Array]) -> jax.Array:
            return swjax.sliced_wasserstein_distance(loss_key, generate(noise_key, params), batch)

        value, grad = jax.value_and_grad(loss)(params)
        updates, memory = optimizer.update(grad, memory)
        return (optax.apply_updates(params, updates), memory), value

    @jax.jit
    def epoch(state: tuple, key: jax.Array, batches: jax.Array, held_out: jax.Array) -> tuple:
        train_key, noise_key, test_key = jax.random.split(key, 3)
        state, losses = jax.lax.scan(update, state, (jax.random.split(train_key, steps), batches))
        result = swjax.adaptive_test(test_key, held_out, generate(noise_key, state[0]))
        return state, (losses.mean(), result.statistic, result.pvalue)

    mesh, rng, log = (
        jax.make_mesh(
            (jax.device_count(),), ("batch",), axis_types=(jax.sharding.AxisType.Explicit,)
        ),
        np.random.default_rng(0),
        [],
    )
    with jax.set_mesh(mesh):
        shapes = (LATENT, HIDDEN), (HIDDEN, side**2), (side**2,)
        params = [
            jax.device_put(0.1 * rng.standard_normal(own, np.float32), jax.P()) for own in shapes
        ]
        state, held_out = (
            (params, optimizer.init(params)),
            jax.device_put(images[:BATCH], jax.P("batch")),
        )
        for own in jax.random.split(key, epochs):
            batches = jax.device_put(
                rng.choice(images[BATCH:], (steps, BATCH)), jax.P(None, "batch")
            )
            state, logged = epoch(state, own, batches, held_out)
            log.append(logged)
    return dict(zip(("loss", "statistic", "p-value"), np.transpose(log).tolist(), strict=True))


def main(run: Run) -> None:
    epochs, steps, side = run.choose((8, 100, 28), quick=(2, 30, 4))
    log = run.cell(train, epochs=epochs, steps=steps, side=side)
    figure = Figure(figsize=(8, 3), layout="constrained")
    for ax, name in zip(figure.subplots(1, 2), log, strict=False):
        ax.plot(steps * np.arange(1, epochs + 1), log[name], "o-")
        ax.set(xlabel="steps", ylabel=name, ylim=(0, None))
    run.finish(figure, log)
