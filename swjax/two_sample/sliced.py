"""The sliced Wasserstein permutation test: Algorithm 1 of Tran and Schreuder (2026)."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.devices import Devices, check_mesh, map_over_devices
from swjax.core.edge import on_host, public
from swjax.core.labels import Labels
from swjax.core.numerics import Array, Index, Tree, default_float
from swjax.core.powers import norm
from swjax.core.randomness import Purpose, private_key
from swjax.inputs import Data, Pool, check_count, check_exponent, pad_columns
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.engine import run_test
from swjax.permutation.plan import plan_test
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.wasserstein.directions import MOST_DIRECTIONS, Subspace, check_directions
from swjax.wasserstein.kernel import Kernel, sliced_norms, slices_in_block
from swjax.wasserstein.statistics import cost_in_user_units

# docs/benchmarks.md has the measurements behind these two.
FEWEST_PROJECTIONS, MOST_PROJECTIONS = 256, 1024


@public
def sw_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    p: float = 2,
    num_projections: int | None = None,
    directions: Data = None,
    mesh: Mesh | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    design: Design | None = None,
    stop_after: int | None = None,
) -> TwoSampleResult:
    """Test whether ``x`` and ``y`` come from one distribution, by their sliced Wasserstein cost.

    The level is exact at every sample size. When there are at most ``num_permutations + 1``
    ways to split the pooled rows, all of them are used.

    Args:
        key: A PRNG key, for the directions and the permutations.
        x, y: Samples of shape (n, d) and (m, d).
        p: The order of the cost SW_p^p, any real number of at least 1.
        num_projections: How many uniform directions to draw. By default the size of the
            smaller sample, kept between 256 and 1,024; one direction serves when d is 1.
        directions: (L, d) directions to use instead. They must not depend on which rows
            are in x and which in y.
        mesh: Devices to spread the directions over.
        alpha: The level.
        num_permutations: How many random splits to draw.
        design: How the rows depend on each other, if they do.
        stop_after: Stop once this many splits reach the observed statistic.

    Example:
        >>> import jax, swjax
        >>> swjax.sw_test(jax.random.key(0), range(20), range(100, 120), num_permutations=99)
        TwoSampleResult(statistic=1e+04, pvalue=0.01, reject=True, ...)
    """
    p, devices = check_exponent(p), check_mesh(mesh)
    plan = plan_test(key, x, y, design, alpha, num_permutations, stop_after)
    pool = plan.pool(power=p)
    if directions is None:
        count, most = _number_to_draw(pool, num_projections, plan.scheme.clustered)
    else:
        directions = check_directions(directions, pool.dim, plan.pair.names).astype(pool.rows.dtype)
        count = most = len(directions)
        if num_projections not in (None, count):
            raise ValueError(f"num_projections is {num_projections}, but directions has {count}.")
    if pool.rows.dtype != default_float():
        devices = None  # the gate chose float64, which runs on the CPU

    share = -(-most // (1 if devices is None else devices.size))
    varies = directions is None and num_projections is None and most > FEWEST_PROJECTIONS
    kernel = Kernel(p, plan.equal_sizes and p != 1, share, or_fewer=varies)
    rows, directions = jax.tree.map(
        lambda a: pad_columns(a, len(pool.rows)), (pool.rows, directions)
    )
    statistic = SlicedDistance(kernel, rows.shape[1], devices)
    return run_test(
        plan,
        statistic,
        rows,
        (directions, xp.asarray(count, np.int32), np.int32(pool.dim)),
        restore=partial(cost_in_user_units, pool, p),
        imprecise=pool.imprecise,
        mesh=devices,
    )


def _number_to_draw(pool: Pool, wanted: int | None, sizes_vary: bool) -> tuple[Array, int]:
    """How many directions, and the most that this size class can have."""
    if wanted is not None:
        wanted = check_count("num_projections", wanted, maximum=MOST_DIRECTIONS)
    if pool.dim == 1 or wanted is not None:
        return (wanted, wanted) if wanted and pool.dim > 1 else (1, 1)
    limits = FEWEST_PROJECTIONS, MOST_PROJECTIONS
    # Where the sizes vary between splits, the observed ones would tell of the labels.
    smaller = (pool.n + pool.m) // 2 if sizes_vary else xp.minimum(pool.n, pool.m)
    return smaller.clip(*limits), int(np.clip(len(pool.rows) // 2, *limits))


class _State(NamedTuple):
    rows: jax.Array
    directions: jax.Array | Subspace
    num_directions: jax.Array
    typical_slice: jax.Array


@dataclass(frozen=True)
class SlicedDistance(SummedStatistic):
    """SW_p, as a norm over the directions. A piece is a block of them on each device."""

    kernel: Kernel
    dim: int
    mesh: Devices | None
    degree = 1.0
    ignores_order = True

    def init(self, key: jax.Array, pooled: Shuffled, settings: Tree) -> _State:
        directions, count, dim = settings
        squares = (
            1 / dim.astype(pooled.rows.dtype)
            if directions is None
            else (directions**2).mean(axis=0)
        )
        typical = jnp.sqrt(jnp.sum(squares * pooled.rows**2) / pooled.mask.sum())
        source = (
            Subspace(private_key(key, Purpose.DIRECTIONS), dim)
            if directions is None
            else directions
        )
        return _State(pooled.rows, source, count, typical)

    def num_pieces(self, state: _State, num_splits: int) -> Index:
        block = self._block(state, num_splits)
        if self.kernel.num_slices <= block:
            return 1
        return -(-on_host(state.num_directions) // (self._devices * block))

    def empty_sums(self, state: _State, labels: Labels) -> jax.Array:
        return jnp.zeros((self._devices, len(labels.numbers)), state.rows.dtype)

    def add(
        self, state: _State, labels: Labels, sums: jax.Array, start: Index, stop: Index
    ) -> Array:
        block = self._block(state, len(labels.numbers))

        def on_device(
            device: Index, state: _State, labels: Labels, sums: Array, ends: Array
        ) -> Array:
            share = -(-state.num_directions // self._devices)
            first, last = jnp.minimum(
                device * share + jnp.minimum(ends, share), state.num_directions
            )
            return sliced_norms(
                self.kernel, state.rows, labels, state.directions, first, last, sums[device]
            )

        shared = state, labels, sums, jnp.array([start, stop], np.int32) * block
        if self.mesh is None:
            return on_device(0, *shared)[None]
        return map_over_devices(on_device, self.mesh, jnp.arange(self._devices), *shared)

    def finish(self, state: _State, labels: Labels, sums: jax.Array) -> Evaluation:
        distances = norm(sums, self.kernel.p, axis=0) / state.num_directions.astype(sums.dtype) ** (
            1 / self.kernel.p
        )
        # Rounding moves each projection by a share of its size, and the sums by a share of theirs.
        error = jnp.finfo(sums.dtype).eps * (2 * state.typical_slice + 16 * distances[0])
        return Evaluation(distances, error)

    @property
    def _devices(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    def _block(self, state: _State, num_splits: int) -> int:
        return slices_in_block(self.kernel, len(state.rows), self.dim, num_splits)
