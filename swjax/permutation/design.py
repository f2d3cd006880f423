"""What the user says about how the rows depend on each other, read and checked."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.inputs import Data, read_column, read_entries, require
from swjax.numerics import is_traced, namespace
from swjax.permutation.layout import Layout, first_appearance, lay_out

_BY_ROW = "strata", "clusters", "where"
_ARRAYS = np.ndarray | jax.Array | jax.ShapeDtypeStruct


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """How the rows were sampled, which sets the splits that a test may compare.

    ``strata``, ``clusters`` and ``where`` are each a pair, for x and for y, with one entry a
    row; or, with tables, the name of a column, which is then no feature. Ids may be text or
    numbers. A design is a pytree, so its arrays may be traced.

    Attributes:
        paired: Row i of x belongs with row i of y. Splits swap within pairs.
        strata: Groups that hold rows of both samples, such as sites. Splits shuffle within them.
        clusters: Groups that lie in one sample, such as litters. Splits move them whole.
        serial: The rows are in time order, as in a series or a Markov chain. Each sample is
            thinned until its rows are nearly independent, so the level is approximate.
        where: Masks. Only the marked rows take part, and the others may hold anything.

    Example:
        >>> import jax, swjax
        >>> before = [31, 12, 55, 47, 20, 68, 39]
        >>> after = [33, 13, 58, 48, 22, 69, 42]
        >>> pairs = swjax.Design(paired=True)
        >>> swjax.mmd_test(jax.random.key(0), before, after, kernel="linear", design=pairs)
        TwoSampleResult(statistic=3.449, pvalue=0.01562, reject=True, ...)
    """

    paired: bool = False
    strata: Any = None
    clusters: Any = None
    serial: bool = False
    where: Any = None

    def columns(self) -> list[Hashable]:
        """The columns that the design names."""
        return [value for field in _BY_ROW if _is_name(value := getattr(self, field))]


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool)


def _has_entries(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _flatten(design: Design) -> tuple[list, tuple]:
    """Numeric arrays are leaves. Names and text cannot be traced, so they are static."""
    leaves: dict[str, Any] = {}
    static: dict[str, Any] = {"paired": design.paired, "serial": design.serial}
    for field in _BY_ROW:
        value = getattr(design, field)
        if isinstance(value, tuple | list) and all(map(_has_entries, value)):
            value = tuple(p if isinstance(p, _ARRAYS) else read_entries(field, p) for p in value)
            if any(part.dtype.kind in "OSUMm" for part in value):
                static[field] = tuple(tuple(part.tolist()) for part in _in_one_type(value))
                continue
            if field != "where" and all(isinstance(part, np.ndarray) for part in value):
                value = _as_small_numbers(value)
        (static if _is_name(value) else leaves)[field] = value
    return list(leaves.values()), (tuple(leaves), tuple(static.items()))


def _as_small_numbers(ids: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The same groups under ids that stay distinct when ``jit`` narrows them to 32 bits."""
    ids = _in_one_type(ids)
    known = np.unique(np.concatenate([part.ravel() for part in ids]))
    codes = (np.searchsorted(known, part).astype(np.int32) for part in ids)
    if not np.isnan(known).any():
        return tuple(codes)
    return tuple(
        np.where(np.isnan(part), np.nan, code) for part, code in zip(ids, codes, strict=True)
    )


def _in_one_type(ids: Sequence[Any]) -> Sequence[Any]:
    """Dates in one unit and floats at one precision, so that equal ids compare equal."""
    types = [part.dtype for part in ids]
    if all(dtype.kind == "f" for dtype in types):
        return [part.astype(min(types, key=lambda dtype: dtype.itemsize)) for part in ids]
    if all(dtype.kind == "M" for dtype in types):
        return [part.astype(np.result_type(*types)) for part in ids]
    return ids


jax.tree_util.register_pytree_node(
    Design,
    _flatten,
    lambda known, leaves: Design(**dict(zip(known[0], leaves, strict=True)), **dict(known[1])),
)


class Grouping(NamedTuple):
    """A design's entries for the rows of x and then of y; None where it has none."""

    strata: Any
    clusters: Any
    where: Any


def check_design(design: Any) -> Design:
    if design is None:
        return Design()
    if not isinstance(design, Design):
        raise ValueError(f"design must be a swjax.Design, not {type(design).__name__}.")
    for flag in "paired", "serial":
        if not isinstance(getattr(design, flag), bool | np.bool_):
            raise ValueError(f"Design's {flag} must be True or False.")
    for field in _BY_ROW:
        value = getattr(design, field)
        is_pair = hasattr(value, "__len__") and len(value) == 2
        require(
            value is None or _is_name(value) or (is_pair and all(map(_has_entries, value))),
            f"{field} must be a pair of arrays, one for x and one for y, or the name of a column.",
        )
    if design.paired and (design.strata is not None or design.clusters is not None):
        raise ValueError(
            "paired=True cannot be combined with strata or clusters. Pairs are strata of two rows "
            "already. For several rows of one subject on each side, give the subjects as strata "
            "and each subject's side as a cluster."
        )
    if design.serial and design.clusters is not None:
        raise ValueError(
            "serial=True cannot be combined with clusters. Clusters move whole, so their rows may "
            "depend on each other in any way; leave serial out."
        )
    return design


def with_columns_read(design: Design, x: Data, y: Data) -> Design:
    """The design with the entries of each column that it names."""
    named = {field: name for field in _BY_ROW if _is_name(name := getattr(design, field))}
    read: dict[str, Any] = {
        f: (read_column("x", x, c), read_column("y", y, c)) for f, c in named.items()
    }
    return dataclasses.replace(design, **read)


def read_grouping(design: Design, sizes: tuple[int, int]) -> Grouping:
    """The masks and ids of a design that names no columns, with text ids as numbers."""
    entries = {field: _read_field(field, getattr(design, field), sizes) for field in _BY_ROW}
    where = None if entries["where"] is None else _read_mask(entries["where"])
    strata, clusters = (_read_ids(field, entries[field], where) for field in _BY_ROW[:2])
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


def lay_out_design(grouping: Grouping, in_x: Any, in_y: Any) -> tuple[Layout, Any]:
    """The layout, and whether a traced design is sound. A concrete one raises an error if not."""
    real = in_x | in_y
    xp = namespace(grouping, real)
    valid = require(in_x.any() & in_y.any(), "where must mark a row in each sample.")
    for ids in grouping.strata, grouping.clusters:
        if is_traced(ids):
            valid &= ((ids == ids) | ~real).all()
    stratum, cluster = (
        None if ids is None else first_appearance(ids, real) for ids in grouping[:2]
    )

    def agrees_in_clusters(values: Any) -> Any:
        return ((xp.asarray(values)[cluster] == values) | ~real).all()

    if cluster is not None:
        valid &= require(
            agrees_in_clusters(in_x),
            "A cluster id stands in both x and y, which is ambiguous. Units that both samples "
            "share are strata: pass their ids as strata. Different units need different ids.",
        )
    if cluster is not None and stratum is not None:
        valid &= require(
            agrees_in_clusters(stratum),
            "A cluster has rows in two strata. Each must lie within one, and different clusters "
            "need different ids.",
        )
    layout = lay_out(in_x, real, stratum, cluster)
    valid &= require(
        ((layout.quota > 0) & (layout.quota < layout.remaining)).any(),
        "No stratum holds rows of both samples, so there is nothing to shuffle. Groups that each "
        "lie in one sample are clusters.",
    )
    return layout, valid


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


def _read_mask(parts: list) -> Any:
    mask = namespace(parts).concatenate(parts)
    if mask.dtype != bool and not is_traced(mask):
        require(
            all(entry in (0, 1) for entry in mask.tolist()),
            "where must hold True or False for each row, with none missing.",
        )
    return mask.astype(bool)


def _read_ids(field: str, parts: list | None, where: Any) -> Any:
    if parts is None:
        return None
    if is_traced(parts):
        return namespace(parts).concatenate(parts)
    entries = [entry for part in _in_one_type(parts) for entry in part.tolist()]
    missing = np.array([entry is None or entry != entry or entry == "" for entry in entries])
    if not is_traced(where):
        missing_here = missing if where is None else missing & where
        row, n = int(missing_here.argmax()), len(parts[0])
        place = f"row {row} of x" if row < n else f"row {row - n} of y"
        require(not missing_here.any(), f"{field} has a missing id, in {place}.")
    kinds = {isinstance(e, str) for e, gap in zip(entries, missing, strict=True) if not gap}
    require(len(kinds) < 2, f"{field} mixes text and numbers, so 1 and '1' could be one id or two.")
    codes: dict[Hashable, int] = {}
    ids = np.array([codes.setdefault(entry, len(codes)) for entry in entries], np.int32)
    # Only a traced mask can tell whether a missing id counts.
    return namespace(where).where(missing & where, np.nan, ids) if is_traced(where) else ids
