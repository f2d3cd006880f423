"""Every public function, plain and under jit, beside what a user would run instead."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

from experiments.benchmarks.alternatives import jax_cost
from experiments.benchmarks.contests import CONTESTS, Peer, Shape
from experiments.benchmarks.peers import gaussian_samples
from experiments.runner import Run
from experiments.timing import median_seconds, seconds

_PEER_SECONDS, _TURN_SECONDS, _ROUND_SECONDS, _ROUNDS = 0.2, 0.05, 1.5, 3


def own_calls(key: jax.Array, name: str, shape: Shape) -> dict[str, Callable]:
    """A plain call takes NumPy's arrays, and a compiled one JAX's."""
    contest, samples = CONTESTS[name], gaussian_samples(*shape)
    calls: dict[str, Callable] = {"plain": partial(contest.call, key, *samples)}
    if contest.traceable:
        calls["jit"] = partial(jax.jit(contest.call), key, *jax.device_put(samples))
    return calls


def peer_call(key: jax.Array, peer: Peer, shape: Shape) -> tuple[Callable, float]:
    """The peer on its own kind of arrays, and how many such calls make the whole job."""
    samples = gaussian_samples(*shape)
    if peer.arrays == "jax":
        return partial(jax.jit(peer.call), key, *jax.device_put(samples)), peer.repeats
    if peer.arrays == "torch":
        return _on_torch(peer.call, samples), peer.repeats
    call = partial(peer.call, key, *samples)
    if not peer.counted:
        return call, peer.repeats
    count = int(np.clip(2 * _PEER_SECONDS / seconds(partial(call, 2)), 2, peer.repeats))
    return partial(call, count), peer.repeats / count


def _on_torch(function: Callable, samples: tuple[np.ndarray, ...]) -> Callable:
    import torch  # It is large, and only these peers need it.

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    tensors = [torch.tensor(rows, device=device) for rows in samples]
    return lambda: function(None, *tensors).sum().item()


def contest(key: jax.Array, name: str, shape: Shape, on_device: bool = False) -> dict[str, Any]:
    """The seconds of first and of warm calls, perhaps beside only the peers `on_device`."""
    calls, repeats = own_calls(key, name, shape), {}
    for label, peer in CONTESTS[name].peers.items():
        is_at_hand = {"numpy": not on_device, "jax": True, "torch": find_spec("torch")}
        if peer.suits(*shape) and is_at_hand[peer.arrays]:
            calls[label], repeats[label] = peer_call(key, peer, shape)
    first = {label: seconds(call) for label, call in calls.items()}
    warm = {label: seconds(call) for label, call in calls.items()}
    if sum(warm.values()) < _ROUND_SECONDS:
        # A core wakes slowly from the pause, so a turn repeats a short call.
        runs = {label: 1 + int(_TURN_SECONDS / t) for label, t in warm.items()}
        turns = {label: partial(_repeat, call, runs[label]) for label, call in calls.items()}
        times = median_seconds(dict(turns), _ROUNDS, pause=0.1, warm_up=False)
        warm = {label: t / runs[label] for label, t in times.items()}
    return {"first": first, "warm": {label: t * repeats.get(label, 1) for label, t in warm.items()}}


def _repeat(call: Callable, count: int) -> None:
    for _ in range(count):
        jax.block_until_ready(call())


def training_step(loss: Callable, n: int) -> tuple[Callable, tuple]:
    """What lowers one step of Adam for a generator of three layers, and its arguments."""
    optimizer = optax.adam(1e-3)
    layers = [np.full((k, m), 0.1, np.float32) for k, m in ((8, 64), (64, 64), (64, 16))]

    def step(key: jax.Array, layers: list, memory: Any, data: jax.Array) -> tuple:
        def objective(layers: list) -> jax.Array:
            hidden = jax.random.normal(key, (n, 8))
            for layer in layers[:-1]:
                hidden = jax.nn.gelu(hidden @ layer)
            return loss(key, hidden @ layers[-1], data)

        value, slopes = jax.value_and_grad(objective)(layers)
        updates, memory = optimizer.update(slopes, memory)
        return optax.apply_updates(layers, updates), memory, value

    state = (
        jax.random.key(0),
        layers,
        jax.eval_shape(optimizer.init, layers),
        gaussian_samples(n, n, 16)[0],
    )
    return jax.jit(step).lower, state


def compile_step(key: jax.Array, n: int, rounds: int) -> float:
    """The time to trace and compile such a step, over that with three lines of JAX as its loss."""

    def from_scratch(loss: Callable) -> None:
        lower, state = training_step(loss, n)
        jax.clear_caches()
        lower(*state).compile()

    losses = {"swjax": CONTESTS["sliced_wasserstein_cost"].call, "three lines": jax_cost}
    times = median_seconds({k: partial(from_scratch, own) for k, own in losses.items()}, rounds)
    return times["swjax"] / times["three lines"]


def ratios(times: dict[str, Any]) -> dict[str, Any]:
    """Each of swjax's warm times over that of the fastest peer."""
    warm = dict(times["warm"])
    own = {mode: warm.pop(mode) for mode in ("plain", "jit") if mode in warm}
    fastest = min(warm, key=warm.__getitem__)
    return {"peer": fastest} | {mode: t / warm[fastest] for mode, t in own.items()}


def draw(found: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(8, 1 + len(found) / 6), layout="constrained")
    ax = figure.subplots()
    ax.axvline(1, color="black", linewidth=0.8)
    for mode, marker in ("plain", "o"), ("jit", "x"):
        ax.plot([own.get(mode, np.nan) for own in found.values()], list(found), marker, label=mode)
    ax.set(xscale="log", xlabel="warm time over the fastest peer's", ylim=(len(found), -1))
    ax.tick_params("y", labelsize=7)
    ax.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def main(run: Run) -> None:
    cases = [(name, shape) for name, own in CONTESTS.items() for shape in own.shapes]
    found = {
        "{}, {:,} + {:,} × {:,}".format(name, *shape): ratios(
            run.cell(contest, name=name, shape=shape)
        )
        for name, shape in run.choose(cases, quick=[("its gradient", (8, 8, 2))])
    }
    sizes, rounds = run.choose(([512, 4096, 50_000], 3), quick=([8], 1))
    steps = {
        f"compiling a step, n = {n:,}": run.cell(compile_step, n=n, rounds=rounds) for n in sizes
    }
    run.finish(draw(found), found | steps)
