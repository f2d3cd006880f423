"""Every public function, plain and under jit, beside what a user would run instead."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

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
    run.finish(draw(found), found)
