"""What a user would run in place of each function. All take a key and two arrays of rows.

Those that repeat one step many times also take `count`, so that a few steps can stand for all.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import ot
import scipy.spatial.distance
import scipy.stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestNeighbors

import swjax
from experiments.benchmarks import peers
from experiments.checks.posteriors import by_energy
from experiments.sequential.betting import log_wealth

SLICES = 128
STEPS = 100
LOOKS = 10


@cache
def directions(dim: int, count: int = SLICES) -> np.ndarray:
    return peers.unit_rows(count, dim)


def weights(rows: Any) -> Any:
    return 1 / (1 + rows[:, 0] ** 2)


def numpy_cost(key: Any, x: np.ndarray, y: np.ndarray, p: int = 2, count: int = SLICES) -> float:
    u, v = (np.sort(directions(x.shape[1], count) @ rows.T) for rows in (x, y))
    return np.mean(abs(u - v) ** p)


def jax_cost(key: Any, x: jax.Array, y: jax.Array) -> jax.Array:
    u, v = (jnp.sort(directions(x.shape[1]) @ rows.T) for rows in (x, y))
    return jnp.mean((u - v) ** 2)


def pot_cost(key: Any, x: Any, y: Any, weighted: bool = False) -> Any:
    """On NumPy's, JAX's or PyTorch's arrays."""
    a, b = (weights(rows) / weights(rows).sum() if weighted else None for rows in (x, y))
    lines = ot.backend.get_backend(x).from_numpy(directions(x.shape[1]).T, type_as=x)
    return ot.sliced_wasserstein_distance(x, y, a, b, projections=lines) ** 2


def torch_cost(key: Any, x: Any, y: Any) -> Any:
    lines = x.new_tensor(directions(x.shape[1]))
    u, v = ((lines @ rows.T).sort().values for rows in (x, y))
    return (u - v).square().mean()


def torch_gradient(cost: Callable, key: Any, x: Any, y: Any) -> Any:
    x = x.detach().requires_grad_()
    cost(key, x, y).backward()
    return x.grad


def numpy_line(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    return np.mean((np.sort(x[:, 0]) - np.sort(y[:, 0])) ** 2)


def pot_line(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    return ot.wasserstein_1d(x[:, 0], y[:, 0], p=2)


def numpy_labels(key: Any, x: Any, y: Any, count: int = 999) -> np.ndarray:
    first = np.arange(len(x) + len(y)) < len(x)
    return np.random.default_rng(0).permuted(np.tile(first, (count, 1)), axis=1)


def numpy_frames(key: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    dim = x.shape[1]
    shape = -(-SLICES // dim), dim, min(dim, SLICES)
    return np.linalg.qr(np.random.default_rng(0).standard_normal(shape, np.float32))[0]


def numpy_mmd(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    """A kernel matrix with the median bandwidth, times a matrix of signs."""
    rows, shares = np.concatenate([x, y]), np.array([1 / len(x), -1 / len(y)], np.float32)
    signs = np.tile(shares.repeat([len(x), len(y)]), (1000, 1))
    np.random.default_rng(0).permuted(signs[1:], axis=1, out=signs[1:])
    lengths = (rows**2).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * rows @ rows.T
    values = (signs @ np.exp(squares / (-2 * np.median(squares))) * signs).sum(axis=1)
    return (values >= values[0]).mean()


def _permuted(statistic: Callable, x: np.ndarray, y: np.ndarray, count: int) -> float:
    rng, rows = np.random.default_rng(0), np.concatenate([x, y])
    values = [statistic(*np.split(rng.permutation(rows), [len(x)])) for _ in range(count)]
    return float(np.mean(np.array(values) >= values[0]))


def pot_projected(key: Any, x: np.ndarray, y: np.ndarray, count: int) -> float:
    """Twenty Sinkhorn steps for each split of half the rows, with no projection to fit."""

    def cost(u: np.ndarray, v: np.ndarray) -> float:
        costs = ot.dist(u, v)
        return ot.sinkhorn2([], [], costs, costs.max() / 64, numItermax=20, warn=False)

    return _permuted(cost, x[::2, :3], y[::2, :3], count)


def scipy_mean_gap(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    def gap(u: np.ndarray, v: np.ndarray, axis: int) -> np.ndarray:
        return abs(u.mean(axis) - v.mean(axis))

    return scipy.stats.permutation_test((x[:, 0], y[:, 0]), gap, n_resamples=999, batch=100).pvalue


def scipy_columns(key: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return scipy.stats.false_discovery_control(np.ravel(scipy.stats.ks_2samp(x, y).pvalue))


def numpy_bootstrap(key: Any, x: np.ndarray, y: np.ndarray, count: int) -> list[float]:
    rng, slices = np.random.default_rng(0), 256 if x.shape[1] > 1 else 1
    return [
        numpy_cost(key, rng.choice(x, len(x)), rng.choice(y, len(y)), 1, slices)
        for _ in range(count)
    ]


def boosted_auc(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    rows, in_x = np.concatenate([x, y]), np.arange(len(x) + len(y)) < len(x)
    return cross_val_score(HistGradientBoostingClassifier(), rows, in_x, scoring="roc_auc").mean()


def energy_gap(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    """The estimate alone, for `y` and `-y` as the two candidates."""
    between = scipy.spatial.distance.cdist
    first, second = (2 * between(x, own).mean() - between(own, own).mean() for own in (y, -y))
    return first - second


def energy_ranks(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    return by_energy(np.random.default_rng(0), x, y.reshape(len(x), -1, x.shape[1]), x)


def nearest_distances(key: Any, x: np.ndarray, y: np.ndarray) -> float:
    """Whether the rows of x lie nearer to one half of y than the other half does."""
    search = NearestNeighbors(n_neighbors=1).fit(y[::2])
    return scipy.stats.mannwhitneyu(*(search.kneighbors(own)[0] for own in (x, y[1::2]))).pvalue


def noisy_copies(key: Any, x: np.ndarray, y: np.ndarray, count: int = 1) -> list[float]:
    """Exact transport between four noisy copies of each row."""
    rng = np.random.default_rng(0)

    def distance() -> float:
        a, b = (rng.normal(np.repeat(rows, 4, axis=0)) for rows in (x, y))
        if x.shape[1] == 1:
            return scipy.stats.wasserstein_distance(a[:, 0], b[:, 0])
        return ot.emd2([], [], ot.dist(a, b, "euclidean"), numItermax=10**8)

    return [distance() for _ in range(count)]


def numpy_trials(key: Any, x: np.ndarray, y: np.ndarray, count: int) -> list[float]:
    rng = np.random.default_rng(0)
    samples = (rng.standard_normal((2, *x.shape), np.float32) for _ in range(count))
    return [peers.with_numpy(u, v, 256, 999, 2) for u, v in samples]


def shifted_normal(key: jax.Array, mean: jax.Array, n: int) -> jax.Array:
    return mean + jax.random.normal(key, (n, len(mean)))


def optax_fit(key: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, STEPS))

    def step(state: tuple, key: jax.Array) -> tuple[tuple, None]:
        mean, memory = state
        slope = jax.grad(lambda mean: jax_cost(key, shifted_normal(key, mean, len(x)), x))(mean)
        update, memory = optimizer.update(slope, memory)
        return (mean + update, memory), None

    return jax.lax.scan(step, (y[0], optimizer.init(y[0])), jax.random.split(key, STEPS))[0][0]


def bet_on_mmd(key: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """All the batches at once, which saves it the overhead of each look."""
    return log_wealth(np.random.default_rng(0), -x[:200], x, y)


def test_at_each_look(key: jax.Array, x: np.ndarray, y: np.ndarray) -> list[jax.Array]:
    """The adaptive test on all the rows so far, as Bonferroni's correction needs."""
    ends = np.linspace(0, len(x), LOOKS + 1, dtype=int)[1:]
    return [swjax.adaptive_test(key, x[:end], y[:end]).pvalue for end in ends]
