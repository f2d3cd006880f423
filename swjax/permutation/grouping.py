"""From a design's ids and masks to a layout, if its units can be shuffled."""

import numpy as np

from swjax.core.edge import require
from swjax.core.numerics import Array
from swjax.core.sorting import count_by
from swjax.core.xp import gather
from swjax.permutation.ids import Grouping
from swjax.permutation.layout import Layout, first_appearance, lay_out


def lay_out_design(
    grouping: Grouping, in_x: Array, in_y: Array, shared_clusters: bool = False
) -> tuple[Layout, Array]:
    """The layout, and whether a traced design is sound. A concrete one raises an error if not.

    With ``shared_clusters`` a cluster may hold rows of both samples. Such a layout can be
    resampled, but not split.
    """
    mask = in_x | in_y
    valid = require(in_x.any() & in_y.any(), "where must mark a row in each sample.")
    for ids in grouping.strata, grouping.clusters:
        if ids is not None:
            valid &= ((ids == ids) | ~mask).all()
    stratum, cluster = (
        None if ids is None else first_appearance(ids, mask) for ids in grouping[:2]
    )

    valid &= check_units(in_x, mask, stratum, cluster, "both x and y", shared_clusters)
    return lay_out(in_x, mask, stratum, cluster), valid


def check_units(
    group: Array,
    mask: Array,
    stratum: Array,
    cluster: Array,
    two_groups: str,
    shared_clusters: bool = False,
) -> Array:
    """Refuse units that cannot be shuffled, or flag traced ones. Ids name their first rows."""
    valid = np.True_

    def agrees(values: Array, within: Array) -> Array:
        return ((gather(values, within) == values) | ~mask).all()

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


def require_shared_strata(strata: Array, mask: Array) -> Array:
    """Refuse strata that leave most rows with nothing to be compared with."""
    stratum = first_appearance(strata, mask)
    alone = (count_by(stratum, mask) == 1).sum()
    return require(
        2 * alone <= mask.sum(),
        lambda: (
            f"strata leave {alone:,} of {mask.sum():,} rows alone in their stratum, as a "
            "continuous column or too many crossed ones do. Group the values into a few bands "
            "first, as pandas.qcut does, or keep only the rows that have a match."
        ),
    )


def in_shared_strata(strata: Array, in_x: Array, in_y: Array) -> Array:
    """The rows whose stratum holds both samples, or all rows if no stratum does.

    The others never move, so they could only add a fixed difference that hides the real one.
    """
    stratum = first_appearance(strata, in_x | in_y)
    shared = ((count_by(stratum, in_x) > 0) & (count_by(stratum, in_y) > 0))[stratum]
    # A missing id stays, so that it is refused later.
    return shared | ~shared.any() | (strata != strata)
