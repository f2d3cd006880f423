"""Other ways to run the same test. Each takes `(x, y, L, B, p)` and returns the p-value."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import ot
import scipy.stats

import swjax


def gaussian_samples(n: int, m: int, dim: int = 60) -> tuple[np.ndarray, np.ndarray]:
    rows = np.random.default_rng(0).standard_normal((n + m, dim), np.float32)
    return rows[:n], rows[n:]


def with_swjax(x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int) -> float:
    settings = {"p": p, "num_projections": count, "num_permutations": permutations}
    return float(swjax.sw_test(jax.random.key(0), x, y, **settings).pvalue)  # type: ignore[arg-type]


def with_swjax_compiled(
    x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int
) -> float:
    """Under the caller's `jit`, which checks the data on the device."""
    return float(_swjax_compiled(jax.random.key(0), x, y, count, permutations, p))


@partial(jax.jit, static_argnums=(3, 4, 5))
def _swjax_compiled(
    key: jax.Array, x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int
) -> jax.Array:
    return swjax.sw_test(
        key, x, y, p=p, num_projections=count, num_permutations=permutations
    ).pvalue


def unit_rows(count: int, dim: int) -> np.ndarray:
    rows = np.random.default_rng(1).standard_normal((count, dim), np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def with_numpy(x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int) -> float:
    """Project once, then `take` and sort in place, in float32, with no allocation in the loop."""
    rng, n = np.random.default_rng(0), len(x)
    slices = unit_rows(count, x.shape[1]) @ np.concatenate([x, y]).T
    u, v = np.empty((2, count, n), np.float32)
    order, costs = np.arange(2 * n), np.empty(permutations + 1)
    for split in range(permutations + 1):
        for side, rows in (u, order[:n]), (v, order[n:]):
            slices.take(rows, axis=1, out=side, mode="clip")
            side.sort(axis=1)
        u -= v
        costs[split] = np.einsum("ij,ij->", u, u) if p == 2 else np.abs(u, out=u).sum()
        rng.shuffle(order)
    return float(np.mean(costs >= costs[0]))


def with_pot(x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int) -> float:
    """POT's sliced distance inside SciPy's permutation test."""
    pooled, directions = np.concatenate([x, y]), unit_rows(count, x.shape[1]).T

    def statistic(first: np.ndarray, second: np.ndarray) -> float:
        return ot.sliced_wasserstein_distance(
            pooled[first], pooled[second], p=p, projections=directions
        )

    rows = np.split(np.arange(len(pooled)), [len(x)])
    options = {"n_resamples": permutations, "vectorized": False, "alternative": "greater"}
    return float(scipy.stats.permutation_test(rows, statistic, **options).pvalue)


def _batch(x: np.ndarray, count: int, permutations: int) -> int:
    """As many permutations at a time as make 64 million values."""
    return max(1, min(permutations + 1, 2**25 // (len(x) * count)))


def with_jax_sort(x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int) -> float:
    """Project once, then sort both sides for each permutation."""
    return float(_jax_sort(jax.random.key(0), x, y, count, permutations, p))


@partial(jax.jit, static_argnums=(3, 4, 5))
def _jax_sort(
    key: jax.Array, x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int
) -> jax.Array:
    direction_key, order_key = jax.random.split(key)
    slices = swjax.project(
        jnp.concatenate([x, y]), swjax.uniform_directions(direction_key, count, x.shape[1])
    )
    orders = jnp.broadcast_to(jnp.arange(2 * len(x)), (permutations + 1, 2 * len(x)))
    orders = orders.at[1:].set(jax.random.permutation(order_key, orders[1:], 1, independent=True))

    def cost(order: jax.Array) -> jax.Array:
        sides = jnp.sort(slices[:, order].reshape(count, 2, -1), stable=False)
        return jnp.mean(jnp.abs(sides[:, 0] - sides[:, 1]) ** p)

    costs = jax.lax.map(cost, orders, batch_size=_batch(x, count, permutations))
    return jnp.mean(costs >= costs[0])


def with_torch_sort(x: np.ndarray, y: np.ndarray, count: int, permutations: int, p: int) -> float:
    """The same in PyTorch, on the GPU if JAX is on one."""
    import torch  # large, and only this peer needs it

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    pooled = torch.cat([torch.tensor(np.asarray(rows), device=device) for rows in (x, y)])
    directions = torch.nn.functional.normalize(torch.randn(count, x.shape[1], device=device))
    slices = directions @ pooled.T
    orders = torch.rand(permutations + 1, len(pooled), device=device).argsort()
    orders[0] = torch.arange(len(pooled))
    parts = []
    for batch in orders.split(_batch(x, count, permutations)):
        sides = slices[:, batch].reshape(count, len(batch), 2, -1).sort().values
        parts.append((sides[:, :, 0] - sides[:, :, 1]).abs().pow(p).mean((0, 2)))
    costs = torch.cat(parts)
    return float((costs >= costs[0]).float().mean())
