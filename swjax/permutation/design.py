"""What the user says about how the rows depend on each other."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from swjax.inputs import Data, in_coarsest_unit, read_column, read_entries, require

_BY_ROW = "strata", "clusters", "where"
_ARRAYS = np.ndarray | jax.Array | jax.ShapeDtypeStruct


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """How the rows were sampled, which sets the splits that a test may compare.

    ``strata``, ``clusters`` and ``where`` are each a pair, for x and for y, with one entry a
    row; or, with tables, the name of a column, which is then no feature. For ``compare`` one array
    takes the place of the pair. Ids may be text or numbers. A design is a pytree, so its arrays
    may be traced.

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
        return [value for field in _BY_ROW if is_name(value := getattr(self, field))]


def is_name(value: Any) -> bool:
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
                static[field] = tuple(tuple(part.tolist()) for part in in_one_type(value))
                continue
            if field != "where" and all(isinstance(part, np.ndarray) for part in value):
                value = _as_small_numbers(value)
        (static if is_name(value) else leaves)[field] = value
    return list(leaves.values()), (tuple(leaves), tuple(static.items()))


def _as_small_numbers(ids: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The same groups under ids that stay distinct when ``jit`` narrows them to 32 bits."""
    ids = in_one_type(ids)
    known = np.unique(np.concatenate([part.ravel() for part in ids]))
    codes = (np.searchsorted(known, part).astype(np.int32) for part in ids)
    if not np.isnan(known).any():
        return tuple(codes)
    return tuple(
        np.where(np.isnan(part), np.nan, code) for part, code in zip(ids, codes, strict=True)
    )


def in_one_type(ids: Sequence[Any]) -> Sequence[Any]:
    """Times and floats in the coarsest of their types, so that equal ids compare equal."""
    types = [part.dtype for part in ids]
    if all(dtype.kind == "f" for dtype in types):
        return [part.astype(min(types, key=lambda dtype: dtype.itemsize)) for part in ids]
    return in_coarsest_unit(ids) or ids


jax.tree_util.register_pytree_node(
    Design,
    _flatten,
    lambda known, leaves: Design(**dict(zip(known[0], leaves, strict=True)), **dict(known[1])),
)


def check_design(design: Any, samples: int = 2) -> Design:
    """``samples`` is 1 if all the groups are in one table."""
    if design is None:
        return Design()
    if not isinstance(design, Design):
        raise ValueError(f"design must be a swjax.Design, not {type(design).__name__}.")
    for flag in "paired", "serial":
        if not isinstance(getattr(design, flag), bool | np.bool_):
            raise ValueError(f"Design's {flag} must be True or False.")
    for field in _BY_ROW:
        value = getattr(design, field)
        is_pair = _has_entries(value) and len(value) == 2 and all(map(_has_entries, value))
        require(
            samples == 1 or value is None or is_name(value) or is_pair,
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
    named = {field: name for field in _BY_ROW if is_name(name := getattr(design, field))}
    read: dict[str, Any] = {
        f: (read_column("x", x, c), read_column("y", y, c)) for f, c in named.items()
    }
    return dataclasses.replace(design, **read)
