"""Lay samples that are shaped (chains, draws, ...) end to end, before they are read."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from swjax.core.edge import require
from swjax.inputs import Data
from swjax.inputs.arrays import as_array, require_size, shape_of
from swjax.permutation.design import BY_ROW, WEIGHTING, Design, for_each_sample, is_name, names_in

_MOST_FEATURES_A_ROW = 5


def end_to_end(x: Data, y: Data, design: Design) -> tuple[Data, Data, Design]:
    """The samples with one row a draw, and the design with one entry a draw."""
    if design.chains is None:
        if design.serial:
            _refuse_undeclared_chains("x", x)
            _refuse_undeclared_chains("y", y)
        return x, y, design
    counts = design.chain_counts(2)
    by_row: dict[str, Any] = {
        field: tuple(map(_joined, [field] * 2, value, counts))
        for field in BY_ROW
        if (value := getattr(design, field)) is not None and not names_in(value)
    }
    for field in WEIGHTING:
        if (value := getattr(design, field)) is not None:
            by_row[field] = tuple(
                part if part is None or is_name(part) else _joined(field, part, count)
                for part, count in zip(for_each_sample(value), counts, strict=True)
            )
    x, y = map(_joined, "xy", (x, y), counts)
    return x, y, dataclasses.replace(design, **by_row)


def _joined(name: str, data: Data, chains: int) -> Data:
    """A sample is shaped (chains, draws, ...) just if its first axis has the length ``chains``."""
    axes = _leading_axes(data)
    if not all(len(shape) == 2 and shape[0] == chains for shape in axes):
        return data
    require(
        len(axes) <= 1,
        f"The arrays of {name} must all be shaped (chains, draws, ...), with the same number of "
        f"draws, but they start with {' and '.join(map(str, sorted(axes)))}.",
    )

    def join(part: Data) -> Data:
        require_size(name, shape_of(part))
        array = as_array(name, part)
        return array.reshape(chains * array.shape[1], *array.shape[2:])

    return _map_arrays(join, data)


def _refuse_undeclared_chains(name: str, data: Data) -> None:
    axes = _leading_axes(data)
    if len(axes) != 1 or len(shape := axes.pop()) < 2:
        return
    # A plain matrix is more likely a wide series, unless it is very wide.
    is_matrix = _fields(data) is None and len(shape_of(data)) == 2
    require(
        shape[1] <= shape[0] * (_MOST_FEATURES_A_ROW if is_matrix else 1) or shape[0] == 0,
        f"{name} looks like {shape[0]} chains of {shape[1]} draws, but serial=True would read it "
        f"as {shape[0]} rows. Say how many chains x and y hold, as in Design(chains=(4, 1)). If "
        "the first axis does count the rows of one series, pass chains=(1, 1).",
    )


def _leading_axes(data: Data) -> set[tuple[int, ...]]:
    """The lengths of the first two axes of each array. A frame has only its rows."""
    return {shape_of(part)[: 1 if _holds_frames(part) else 2] for part in _arrays(data)}


def _holds_frames(part: Data) -> bool:
    first = part[0] if isinstance(part, list | tuple) and part else part
    return hasattr(first, "columns")


def _fields(data: Data) -> Mapping | None:
    if isinstance(data, tuple) and hasattr(data, "_asdict"):
        return data._asdict()
    return data if isinstance(data, Mapping) else None


def _arrays(data: Data) -> Iterator[Data]:
    if (fields := _fields(data)) is None:
        yield data
    else:
        for part in fields.values():
            yield from _arrays(part)


def _map_arrays(function: Callable[[Data], Data], data: Data) -> Data:
    """Unlike ``jax.tree.map``, this keeps the order of keys and takes a list as one array."""
    if (fields := _fields(data)) is None:
        return function(data)
    return {key: _map_arrays(function, part) for key, part in fields.items()}
