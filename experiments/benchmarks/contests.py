"""Each public function at its default settings, the shapes to time it on, and its peers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import optax

import swjax
from experiments.adaptive.fuse import mmd_fuse
from experiments.benchmarks import alternatives as other
from experiments.benchmarks import peers
from swjax.core.compilation import bind
from swjax.core.driver import fold

Shape = tuple[int, int, int]
"""The rows of x and of y, and their columns."""


class Peer(NamedTuple):
    """Another way to do the job, as a function of a key and two samples.

    Attributes:
        arrays: Whose arrays it takes. With JAX's it runs under `jit`.
        repeats: How many times the job needs what it does once, or does `count` times.
        counted: Whether it takes `count`.
        suits: Whether it can take a shape.
    """

    call: Callable
    arrays: Literal["numpy", "jax", "torch"] = "numpy"
    repeats: int = 1
    counted: bool = False
    suits: Callable[[int, int, int], bool] = lambda n, m, dim: True


class Contest(NamedTuple):
    """`call(key, x, y)` against its peers. Unless it is `traceable`, it has no time under `jit`."""

    call: Callable
    shapes: list[Shape]
    peers: dict[str, Peer]
    traceable: bool = True


def _equal(n: int, m: int, dim: int) -> bool:
    return n == m


def _few(n: int, m: int, dim: int) -> bool:
    return n + m <= 2500


def _cost(key: jax.Array, x: Any, y: Any, weighted: bool = False) -> jax.Array:
    a, b = (other.weights(rows) if weighted else None for rows in (x, y))
    lines = other.directions(x.shape[1])
    return swjax.sliced_wasserstein_cost(x, y, lines, x_weights=a, y_weights=b)


def _ten_looks(key: jax.Array, x: Any, y: Any) -> jax.Array:
    init, update = swjax.sequential_test()
    batches = tuple(own.reshape(other.LOOKS, -1, own.shape[1]) for own in (x, y))
    return fold(bind(update), init(key, -x[:200]), batches).pvalue


def _costs(weighted: bool = False) -> dict[str, Peer]:
    pot = partial(other.pot_cost, weighted=weighted)
    found = {"POT": Peer(pot), "POT on PyTorch": Peer(pot, "torch")}
    if weighted:
        return found
    return found | {
        "NumPy": Peer(other.numpy_cost, suits=_equal),
        "jnp.sort": Peer(other.jax_cost, "jax", suits=_equal),
        "PyTorch": Peer(other.torch_cost, "torch", suits=_equal),
    }


def _gradients(weighted: bool = False) -> dict[str, Peer]:
    def gradient(peer: Peer) -> Callable:
        is_jax = peer.arrays == "jax"
        return jax.grad(peer.call, 1) if is_jax else partial(other.torch_gradient, peer.call)

    costs = _costs(weighted).items()
    return {name: own._replace(call=gradient(own)) for name, own in costs if own.arrays != "numpy"}


def _permuting(peer: Callable, slices: Callable[[Any], int]) -> Callable:
    return lambda key, x, y, count: peer(x, y, slices(x), count - 1, 2)


def _sorting_peers(slices: Callable[[Any], int]) -> dict[str, Peer]:
    loop = Peer(_permuting(peers.with_numpy, slices), repeats=1000, counted=True, suits=_equal)
    return {"NumPy": loop, "POT": Peer(_permuting(peers.with_pot, slices), "numpy", 1000, True)}


def _default_slices(x: Any) -> int:
    return int(np.clip(len(x), 256, 1024)) if x.shape[1] > 1 else 1


def _mean_gap(rows: jax.Array, in_x: jax.Array) -> jax.Array:
    return abs(rows[:, 0].mean(where=in_x) - rows[:, 0].mean(where=~in_x))


def _statistics(key: jax.Array, x: Any, y: Any) -> jax.Array:
    labels = swjax.random_labels(key, 1000, len(x), len(y))
    return swjax.permutation_statistics(x, y, other.directions(x.shape[1]), labels)


def _draw(key: jax.Array, n: int) -> jax.Array:
    return jax.random.normal(key, (n, 10))


def _shifted(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    x, y = jax.random.normal(key, (2, n, 10))
    return x, y + 0.4


_ADAM = optax.adam(optax.cosine_decay_schedule(0.1, other.STEPS))


def _fit(function: Callable, key: jax.Array, x: Any, y: Any) -> Any:
    settings = {"optimizer": _ADAM, "num_steps": other.STEPS}
    return function(key, other.shifted_normal, y[0], x, _cost, **settings)


def _copies(repeats: int) -> dict[str, Peer]:
    return {"noisy copies": Peer(other.noisy_copies, repeats=repeats, counted=repeats > 1)}


_TRIALS = 50
_SIMULATED = {"NumPy": Peer(other.numpy_trials, repeats=_TRIALS, counted=True)}
_FUSE = Peer(mmd_fuse, "jax", suits=_few)
_KS = Peer(other.scipy_columns, suits=lambda n, m, dim: dim == 1)
_LOSSES = [(500, 500, 16), (3000, 3000, 784), (10_000, 10_000, 64), (100_000, 100_000, 8)]
_UNEQUAL = [(700, 1900, 30), (30_000, 11_000, 30)]
_SMOOTH = [(150, 200, 2), (20_000, 30_000, 1)]
_BLOCKS = [(500, 500, 16), (20_000, 20_000, 784)]

CONTESTS = {
    "sliced_wasserstein_cost": Contest(_cost, [*_LOSSES, *_UNEQUAL], _costs()),
    "its gradient": Contest(jax.grad(_cost, 1), [*_LOSSES, *_UNEQUAL], _gradients()),
    "with weights": Contest(partial(_cost, weighted=True), _UNEQUAL, _costs(True)),
    "the gradient with weights": Contest(
        jax.grad(partial(_cost, weighted=True), 1), _UNEQUAL, _gradients(True)
    ),
    "sliced_wasserstein_distance": Contest(
        partial(swjax.sliced_wasserstein_distance, num_projections=other.SLICES),
        [(1000, 1000, 50), (40_000, 40_000, 3)],
        _costs(),
    ),
    "wasserstein_1d_cost": Contest(
        lambda key, x, y: swjax.wasserstein_1d_cost(x, y),
        [(500, 500, 1), (10**6, 10**6, 1), (300_000, 70_000, 1)],
        {"NumPy": Peer(other.numpy_line, suits=_equal), "POT": Peer(other.pot_line)},
    ),
    "sw_test": Contest(
        swjax.sw_test,
        [(100, 100, 10), (1200, 1200, 784), (300, 900, 20), (200_000, 200_000, 1)],
        _sorting_peers(_default_slices),
    ),
    "adaptive_test": Contest(
        swjax.adaptive_test,
        [(100, 100, 10), (700, 1100, 200), (200_000, 200_000, 1)],
        {"MMD-FUSE": _FUSE, "SciPy's KS test": _KS},
    ),
    "mmd_test": Contest(
        swjax.mmd_test,
        [(100, 100, 10), (500, 500, 784), (1500, 2500, 20)],
        {"NumPy": Peer(other.numpy_mmd)},
    ),
    "projected_wasserstein_test": Contest(
        swjax.projected_wasserstein_test,
        [(100, 100, 10), (700, 900, 200)],
        {"POT": Peer(other.pot_projected, repeats=1000, counted=True)},
    ),
    "permutation_test": Contest(
        partial(swjax.permutation_test, statistic=_mean_gap),
        [(100, 100, 1), (20_000, 30_000, 1)],
        {"SciPy": Peer(other.scipy_mean_gap)},
    ),
    "compare": Contest(
        lambda key, x, y: swjax.compare(key, x, np.arange(len(x)) % 4),
        [(400, 400, 10)],
        {
            "MMD-FUSE": _FUSE._replace(
                call=lambda key, x, y: mmd_fuse(key, x[::4], y[::4]), repeats=6
            )
        },
    ),
    "feature_tests": Contest(
        swjax.feature_tests,
        [(50, 52, 6000), (20_000, 30_000, 20)],
        {"SciPy's KS test": Peer(other.scipy_columns)},
    ),
    "sliced_wasserstein_interval": Contest(
        swjax.sliced_wasserstein_interval,
        [(100, 100, 10), (2000, 2000, 200), (200_000, 200_000, 1)],
        {"NumPy": Peer(other.numpy_bootstrap, repeats=999, counted=True)},
    ),
    "separability": Contest(
        swjax.separability,
        [(200, 200, 10), (3000, 4000, 30)],
        {"boosted trees": Peer(other.boosted_auc)},
    ),
    "closer": Contest(
        lambda key, x, y: swjax.closer(key, x, y, -y),
        [(200, 200, 10), (1000, 1000, 784), (6000, 8000, 10)],
        {"SciPy's distances": Peer(other.energy_gap)},
    ),
    "posterior_test": Contest(
        lambda key, x, y: swjax.posterior_test(key, x, y.reshape(len(x), -1, x.shape[1])),
        [(200, 20_000, 5), (2000, 10**6, 10)],
        {"energy ranks": Peer(other.energy_ranks)},
    ),
    "copying_test": Contest(
        lambda key, x, y: swjax.copying_test(key, x, y[::2], y[1::2]),
        [(1000, 2000, 10), (8000, 16_000, 100)],
        {"scikit-learn": Peer(other.nearest_distances)},
    ),
    "sequential_test": Contest(
        _ten_looks,
        [(200, 200, 10), (2000, 2000, 200), (20_000, 20_000, 3)],
        {"MMD betting": Peer(other.bet_on_mmd), "adaptive_test": Peer(other.test_at_each_look)},
    ),
    "smooth_w1": Contest(lambda key, x, y: swjax.smooth_w1(x, y, 1.0), _SMOOTH, _copies(1)),
    "smooth_w1_bounds": Contest(
        partial(swjax.smooth_w1_bounds, sigma=1.0), [(100, 100, 10), (600, 700, 50)], _copies(1)
    ),
    "smooth_w1_test": Contest(
        partial(swjax.smooth_w1_test, sigma=1.0), [*_SMOOTH, (300, 300, 20)], _copies(1000)
    ),
    "smooth_w1_radius": Contest(
        lambda key, x, y: swjax.smooth_w1_radius(key, x, 1.0), _SMOOTH[:1], _copies(199)
    ),
    "smooth_w1_interval": Contest(
        partial(swjax.smooth_w1_interval, sigma=1.0), _SMOOTH, _copies(199)
    ),
    "fit": Contest(
        partial(_fit, swjax.fit), [(300, 300, 5)], {"Optax": Peer(other.optax_fit, "jax")}
    ),
    "fit_interval": Contest(
        partial(_fit, swjax.fit_interval),
        [(50, 50, 2)],
        {"Optax": Peer(other.optax_fit, "jax", repeats=100)},
    ),
    "power": Contest(
        lambda key, x, y: swjax.power(key, _shifted, swjax.sw_test, len(x), num_trials=_TRIALS),
        [(50, 50, 10)],
        _SIMULATED,
    ),
    "type_i_error": Contest(
        lambda key, x, y: swjax.type_i_error(key, _draw, swjax.sw_test, len(x), num_trials=_TRIALS),
        [(50, 50, 10)],
        _SIMULATED,
    ),
    "sample_size": Contest(
        lambda key, x, y: swjax.sample_size(key, _shifted, swjax.sw_test, num_trials=_TRIALS),
        [(25, 25, 10)],  # The peer tries five sizes around the answer, which is about this.
        {"NumPy": _SIMULATED["NumPy"]._replace(repeats=5 * _TRIALS)},
        traceable=False,
    ),
    "permutation_statistics": Contest(
        _statistics, [(100, 100, 10), (3000, 3000, 50)], _sorting_peers(lambda x: other.SLICES)
    ),
    "random_labels": Contest(
        lambda key, x, y: swjax.random_labels(key, 999, len(x), len(y)),
        [(100, 100, 1), (20_000, 30_000, 1)],
        {"NumPy": Peer(other.numpy_labels)},
    ),
    "uniform_directions": Contest(
        lambda key, x, y: swjax.uniform_directions(key, other.SLICES, x.shape[1]),
        _BLOCKS,
        {"NumPy": Peer(lambda key, x, y: peers.unit_rows(other.SLICES, x.shape[1]))},
    ),
    "orthogonal_directions": Contest(
        lambda key, x, y: swjax.orthogonal_directions(key, other.SLICES, x.shape[1]),
        _BLOCKS,
        {"NumPy": Peer(other.numpy_frames)},
    ),
    "project": Contest(
        lambda key, x, y: swjax.project(x, other.directions(x.shape[1])),
        _BLOCKS,
        {"NumPy": Peer(lambda key, x, y: other.directions(x.shape[1]) @ x.T)},
    ),
}
