"""From a design's ids and masks, checked against the samples, to a layout."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from swjax.inputs import read_entries, require
from swjax.numerics import is_traced, namespace
from swjax.permutation.design import Design, in_one_type
from swjax.permutation.layout import Layout, first_appearance, lay_out
from swjax.sorting import count_by


class Grouping(NamedTuple):
    """A design's entries for the rows of x and then of y; None where it has none."""

    strata: Any
    clusters: Any
    where: Any


def read_grouping(design: Design, sizes: tuple[int, int]) -> Grouping:
    """The masks and ids of a design that names no columns, with text ids as numbers."""
    entries = {
        field: _read_field(field, getattr(design, field), sizes) for field in Grouping._fields
    }
    where = None if entries["where"] is None else read_mask(entries["where"])
    strata, clusters = (read_ids(field, entries[field], where) for field in Grouping._fields[:2])
    if design.paired:
        require(
            sizes[0] == sizes[1],
            f"Paired samples need the same number of rows, but x has {sizes[0]} and y has "
            f"{sizes[1]}. To match rows by an id, give it as strata.",
        )
        strata = np.tile(np.arange(sizes[0]), 2)
        if where is not None:  # half a pair could never move, and would only bias the statistic
            where = where & namespace(where).roll(where, sizes[0])
    return Grouping(strata, clusters, where)


def lay_out_design(
    grouping: Grouping, in_x: Any, in_y: Any, shared_clusters: bool = False
) -> tuple[Layout, Any]:
    """The layout, and whether a traced design is sound. A concrete one raises an error if not.

    With ``shared_clusters`` a cluster may hold rows of both samples. Such a layout can be
    resampled, but not split.
    """
    real = in_x | in_y
    valid = require(in_x.any() & in_y.any(), "where must mark a row in each sample.")
    for ids in grouping.strata, grouping.clusters:
        if is_traced(ids):
            valid &= ((ids == ids) | ~real).all()
    stratum, cluster = (
        None if ids is None else first_appearance(ids, real) for ids in grouping[:2]
    )

    valid &= check_units(in_x, real, stratum, cluster, "both x and y", shared_clusters)
    return lay_out(in_x, real, stratum, cluster), valid


def check_units(
    group: Any,
    real: Any,
    stratum: Any,
    cluster: Any,
    two_groups: str,
    shared_clusters: bool = False,
) -> Any:
    """Refuse units that cannot be shuffled, or flag traced ones. Ids name their first rows."""
    xp, valid = namespace(group, real, stratum, cluster), np.True_

    def agrees(values: Any, within: Any) -> Any:
        return ((xp.asarray(values)[within] == values) | ~real).all()

    if cluster is not None and not shared_clusters:
        valid &= require(
            agrees(group, cluster),
            f"A cluster has rows in {two_groups}, which is ambiguous. Units that they share are "
            "strata: pass their ids as strata. Different units need different ids.",
        )
    if cluster is not None and stratum is not None:
        valid &= require(
            agrees(stratum, cluster),
            "A cluster has rows in two strata. Each must lie within one, and different clusters "
            "need different ids.",
        )
    if stratum is not None:
        valid &= require(
            ~agrees(group, stratum),
            f"No stratum holds rows of {two_groups}, so there is nothing to shuffle. Sets of rows "
            "that belong to only one are clusters.",
        )
    return valid


def in_shared_strata(strata: Any, in_x: Any, in_y: Any) -> Any:
    """The rows whose stratum holds both samples, or all rows if no stratum does.

    The others never move, so they could only add a fixed difference that hides the real one.
    """
    stratum = first_appearance(strata, in_x | in_y)
    shared = ((count_by(stratum, in_x) > 0) & (count_by(stratum, in_y) > 0))[stratum]
    # A missing id stays, so that it is refused later.
    return shared | ~shared.any() | (strata != strata)


def _read_field(field: str, value: Any, sizes: tuple[int, int]) -> list | None:
    if value is None:
        return None
    parts = [read_entries(field, part) for part in value]
    for name, part, size in zip("xy", parts, sizes, strict=True):
        if part.shape != (size,):
            raise ValueError(
                f"{field} needs one entry for each row, but has the wrong length for {name}: its "
                f"shape is {part.shape}, and {name} has {size} rows."
            )
    return parts


def read_mask(parts: list) -> Any:
    mask = namespace(parts).concatenate(parts)
    if mask.dtype != bool and not is_traced(mask):
        require(
            all(entry in (0, 1) for entry in mask.tolist()),
            "where must hold True or False for each row, with none missing.",
        )
    return mask.astype(bool)


def read_ids(field: str, parts: list | None, where: Any, names: Sequence[str] = "xy") -> Any:
    """The samples' ids as numbers."""
    if parts is None:
        return None
    if is_traced(parts):
        return namespace(parts).concatenate(parts)
    entries = [entry for part in in_one_type(parts) for entry in part.tolist()]
    missing = np.array([entry is None or entry != entry or entry == "" for entry in entries])
    if not is_traced(where):
        missing_here = missing if where is None else missing & where
        row, n = int(missing_here.argmax()), len(parts[0])
        place = f"row {row} of {names[0]}" if row < n else f"row {row - n} of {names[-1]}"
        require(not missing_here.any(), f"{field} has a missing id, in {place}.")
    kinds = {isinstance(e, str) for e, gap in zip(entries, missing, strict=True) if not gap}
    require(len(kinds) < 2, f"{field} mixes text and numbers, so 1 and '1' could be one id or two.")
    codes: dict[Hashable, int] = {}
    ids = np.array([codes.setdefault(entry, len(codes)) for entry in entries], np.int32)
    # Only a traced mask can tell whether a missing id counts.
    return namespace(where).where(missing & where, np.nan, ids) if is_traced(where) else ids
