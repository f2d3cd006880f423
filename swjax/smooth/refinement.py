"""Choose grids: finer and finer for concrete inputs, and one default for traced ones."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import jax
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.edge import working_in
from swjax.core.numerics import Array
from swjax.core.powers import norm
from swjax.core.tracing import is_eager
from swjax.inputs import check_count
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import MAX_DIM, Resolution, Shape
from swjax.smooth.frame import find_frames, spans
from swjax.smooth.grid import cell_widths
from swjax.smooth.line import most_cells

Result = TypeVar("Result")

DEFAULT_CELLS = {1: 1024, 2: 64, 3: 40, 4: 20, 5: 14}
"""Cells on each axis, by the number of axes."""

_MOST_CELLS = 2**21
_LINE_SIZES = 2**10, 2**13, 2**16, 2**19
_AXIS_SIZES = 10, 12, 14, 16, 18, 20, 24, 32, 40, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024
_TARGET_WIDTHS = 1.25, 1.0, 0.85, 0.65, 0.5, 0.35, 0.25, 0.18
_MOST_ATTEMPTS = 4


def refine(
    compute: Callable[[Shape], Result],
    cloud: Cloud,
    resolution: Resolution,
    *,
    start_small: bool = False,
    if_fixed: Callable[[Shape], Result] | None = None,
) -> Result:
    """The result of ``compute`` on the first grid that serves.

    Args:
        compute: Its first array is NaN on a grid that is too coarse.
        resolution: The user's choice of grid, which is not refined, or None.
        start_small: Try grids below the default too, for work that repeats many times.
        if_fixed: What to compute instead in a traced call, whose grid cannot be refined.
    """
    (size, dim), sigma = cloud.rows.shape, cloud.sigma
    resolution = check_resolution(resolution, dim)
    if not is_eager():
        return (if_fixed or compute)(fixed_shape(resolution, min(dim, MAX_DIM), size))

    with working_in(cloud.rows.dtype):
        given, fitted, left_out, spread = jax.device_get(_survey(cloud))
    ranks = _ranks(left_out, float(min(spread, sigma)))
    if not ranks:
        raise ValueError(
            f"The dimension is too high: the data span more than {MAX_DIM} of their {dim} "
            f"dimensions, and smooth W1 is accurate in at most {MAX_DIM}. smooth_w1_bounds, and "
            "smooth_w1_test with permutations, work in any dimension."
        )
    for rank in ranks[:1] if isinstance(resolution, tuple) else ranks:
        if resolution is not None:
            shapes = [fixed_shape(resolution, rank, size)]
        elif rank == 1:
            sizes = (_LINE_SIZES[0] // 8,) * start_small + _LINE_SIZES
            shapes = sorted({fixed_shape(cells, 1, size) for cells in sizes})
        else:
            frames = [fitted[:rank]] + ([given] if rank == dim else [])
            shapes = list(
                _ladder([np.float64(frame) / np.asarray(sigma) for frame in frames], start_small)
            )
        for shape in shapes:
            result = compute(shape)
            if not np.isnan(jax.tree.leaves(result)[0]).any():
                return result
    grid = "the largest grid" if resolution is None else f"a grid of resolution={resolution}"
    raise ValueError(
        f"The data are too spread out, or differ too finely, for {grid} at this sigma: they span "
        f"{float(fitted.max()) / float(sigma):.3g} sigmas in {ranks[-1]} dimension(s). The usual "
        "causes are an outlier, far clusters or a small sigma. Use a larger sigma"
        f"{'' if resolution is None else ' or resolution'}, or smooth_w1_bounds."
    )


def check_resolution(resolution: Resolution, dim: int) -> int | Shape | None:
    """Return None, the cells on every axis, or the cells on each of the leading axes."""
    if resolution is None:
        return None
    if not isinstance(resolution, tuple | list):
        return check_count("resolution", resolution, 4)
    if not 1 <= len(resolution) <= min(dim, MAX_DIM):
        raise ValueError(
            f"resolution must list 1 to {min(dim, MAX_DIM)} axes, not {len(resolution)}."
        )
    return tuple(check_count("resolution", size, 4) for size in resolution)


def fixed_shape(resolution: int | Shape | None, rank: int, num_points: int) -> Shape:
    """The grid that a checked ``resolution`` stands for."""
    cells = resolution or DEFAULT_CELLS[rank]
    shape = cells if isinstance(cells, tuple) else (cells,) * rank
    longest = _LINE_SIZES[-1] if len(shape) == 1 else _AXIS_SIZES[-1]
    if max(shape) > longest or math.prod(shape) > _MOST_CELLS:
        raise ValueError(
            f"resolution={resolution} asks for a grid of shape {shape}. The limits are {longest} "
            f"cells an axis and {_MOST_CELLS} in all; beyond them use smooth_w1_bounds."
        )
    return (min(shape[0], most_cells(num_points)),) if len(shape) == 1 else shape


@compiled()
def _survey(cloud: Cloud) -> tuple[Array, jax.Array, jax.Array, jax.Array]:
    """The spans in both frames, the mean distance that each rank drops, and the data's size."""
    given, fitted, left_out = find_frames(cloud, min(cloud.rows.shape[1], MAX_DIM))
    spread = cloud.mean(norm(fitted, 2, axis=1))
    return None if given is None else spans(given), spans(fitted), cloud.mean(left_out), spread


def _ranks(left_out: np.ndarray, scale: float) -> list[int]:
    """The fewest axes that nearly hold the data, then the fewest that hold it entirely."""
    holding = (np.flatnonzero(left_out <= limit) for limit in (1e-3 * scale, 0))
    return sorted({int(ranks[0]) + 1 for ranks in holding if len(ranks)})


def _ladder(frames: list[np.ndarray], start_small: bool) -> Iterator[Shape]:
    """Ever finer grids for data with these spans, in units of σ, in either frame."""
    rank = len(frames[0])
    default = (DEFAULT_CELLS[rank],) * rank
    shapes = _smallest_grids(frames, _TARGET_WIDTHS)
    # With many axes the next target can be far past the limit on cells, so go as near as fits.
    between = _TARGET_WIDTHS[len(shapes) - 1 : len(shapes) + 1] if shapes else ()
    steps = np.geomspace(between[0], between[1], 12) if len(between) == 2 else ()
    finest = _smallest_grids(frames, steps)[-1:]

    def width_of(shape: Shape) -> float:
        return min(float(cell_widths(frame, shape).max()) for frame in frames)

    # Wider cells than this seldom suffice, so they are a last resort.
    promising = 0.85 if rank <= 3 else 1.25
    shapes = [shape for shape in shapes[:-1] if width_of(shape) <= promising] + shapes[-1:]
    if not start_small and width_of(default) <= _TARGET_WIDTHS[0]:
        shapes.insert(0, default)
    last, attempts = math.inf, 0
    for shape in shapes + finest:
        if width_of(shape) < 0.9 * last and attempts < _MOST_ATTEMPTS:
            last, attempts = width_of(shape), attempts + 1
            yield shape


def _smallest_grids(frames: list[np.ndarray], widths: Iterable[float]) -> list[Shape]:
    fitting = (_smallest_grid(frames, width) for width in widths)
    return [shape for shape in fitting if shape is not None]


def _smallest_grid(frames: list[np.ndarray], width: float) -> Shape | None:
    """The fewest cells that are at most ``width`` wide, or None if they are too many."""
    rank, shapes = len(frames[0]), []
    for frame in frames:
        enough = np.array([cell_widths(frame, (size,) * rank) <= width for size in _AXIS_SIZES])
        if enough[-1].all():
            shape = tuple(_AXIS_SIZES[index] for index in enough.argmax(axis=0))
            # Small grids are cubes, so that similar data share their compiled code.
            shapes.append((max(shape),) * rank if max(shape) <= DEFAULT_CELLS[rank] else shape)
    return min((s for s in shapes if math.prod(s) <= _MOST_CELLS), key=math.prod, default=None)
