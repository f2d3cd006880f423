"""Refuse a distance that rounding far rows to JAX's float type could have changed."""

import jax
import numpy as np

from swjax.inputs import Data, Pool, is_traced, read_pooled_rows

_SHARE_OF_DISTANCE, _SHARE_OF_SIGMA = 4e-4, 1e-5


def require_digits(x: Data, y: Data, pool: Pool, sigma: float, distance: jax.Array) -> None:
    """Moving a row by e moves the distance by at most e times its weight. A traced call's
    data were narrowed by the caller, and count as exact."""
    if is_traced(pool, sigma, distance):
        return
    points = np.concatenate([pool.x, pool.y])
    rounding = np.finfo(points.dtype).eps / 4 * np.linalg.norm(points.astype(float), axis=1)
    errors = np.ldexp(rounding, int(pool.exponent))
    weights = np.repeat([1 / pool.n, -1 / pool.m], [pool.n, pool.m])
    allowed = max(_SHARE_OF_DISTANCE * float(distance), _SHARE_OF_SIGMA * float(sigma))
    if errors @ np.abs(weights) <= allowed:
        return
    # A row that both samples hold is rounded alike in both, and cancels.
    rows = read_pooled_rows(x, y, np.arange(len(points)))
    _, first, group = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    if errors[first] @ np.abs(np.bincount(group.ravel(), weights)) > allowed:
        raise ValueError(
            f"The data are too spread out for {points.dtype} at this sigma: far clusters or "
            "outliers lose the digits that the distance depends on. Use JAX's x64 mode or a larger "
            "sigma; smooth_w1_bounds rounds the data in the same way."
        )
