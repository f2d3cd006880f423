"""What the user says about how the rows depend on each other."""

import dataclasses
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.edge import require
from swjax.inputs import Data, check_count, in_coarsest_unit, read_column, read_entries
from swjax.inputs.arrays import as_host_array, shape_of

BY_ROW = "strata", "clusters", "where"
WEIGHTING = "weights", "log_ratio"
_ARRAYS = np.ndarray | jax.Array | jax.ShapeDtypeStruct


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """How the rows were sampled, which sets the splits that a test may compare.

    ``strata``, ``clusters`` and ``where`` are each a pair, for x and for y, with one entry a
    row; or, with tables, the name of a column, which is then no feature. A list of names crosses
    those columns. For ``compare`` one array takes the place of the pair. Ids may be text or
    numbers. A design is a pytree, so its arrays may be traced.

    Attributes:
        paired: Row i of x belongs with row i of y. Splits swap within pairs.
        strata: Groups that hold rows of both samples, such as sites. Splits shuffle within them.
        clusters: Groups that lie in one sample, such as litters. Splits move them whole.
        serial: The rows are in time order, as in a series or a Markov chain. Each sample is
            thinned until its rows are nearly independent, so the level is approximate.
        where: Masks. Only the marked rows take part, and the others may hold anything.
        chains: How many equal chains x and y hold, as in ``(4, 1)``, or one number for every
            sample. It implies ``serial``. A sample whose first axis has that length is shaped
            (chains, draws, ...); any other holds its chains end to end.
        weights: Importance or survey weights, for x and for y: each is an array, the name of a
            column, or None. Tests keep each row with a chance in proportion to its weight.
        log_ratio: The log of y's density over x's under the null, up to a constant, at the rows
            of x and at those of y. It stands for weights on x, and keeps tests exact and strong.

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
    chains: int | Sequence[int] | None = None
    weights: Any = None
    log_ratio: Any = None

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None or self.log_ratio is not None

    def columns(self) -> list[Hashable]:
        """The columns that the design names."""
        return [name for field in BY_ROW for name in names_in(getattr(self, field))]

    def chain_counts(self, samples: int) -> tuple[int, ...]:
        """How many chains each of this many samples holds."""
        chains: Any = 1 if self.chains is None else self.chains
        counts = chains if shape_of(chains) else [chains] * samples
        return tuple(check_count("chains", count) for count in counts)


def is_name(value: Any) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool)


def names_in(value: Any) -> list[Hashable]:
    """The columns that a field of a design names: one, several to be crossed, or none."""
    names = list(value) if isinstance(value, Crossed) else [value]
    return names if all(map(is_name, names)) else []


class Crossed(tuple):
    """Several columns, or their entries, each of whose combinations is one id."""


def _has_entries(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


@dataclasses.dataclass(frozen=True)
class _Static:
    """A field that cannot be traced. ``jit`` compares its key, and gives back its value."""

    key: Hashable
    value: Any = dataclasses.field(compare=False)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Name:
    """The name of a column, where the other sample may have an array."""

    name: Hashable


def _named(value: Any) -> Any:
    return value.name if isinstance(value, _Name) else value


class _Codes(np.ndarray):
    """Small numbers that stand in for wide ids, which come back unless the array is replaced."""

    ids: np.ndarray | None = None


def _flatten(design: Design) -> tuple[list, tuple]:
    """Numeric arrays are leaves. Names, text and counts cannot be traced, so they are static."""
    leaves: dict[str, Any] = {}
    static = {
        field: _Static(_hashable(value := getattr(design, field)), value)
        for field in ("paired", "serial", "chains")
    }
    for field in BY_ROW:
        given = value = getattr(design, field)
        if is_name(value) or _lists_names(value):
            static[field] = _Static(_hashable(value), value)
            continue
        if isinstance(value, tuple | list) and all(map(_has_entries, value)):
            value = tuple(_as_array(field, part) for part in value)
            if any(part.dtype.kind in "OSUMm" for part in value):
                static[field] = _Static(tuple(map(_hashable, in_one_type(value))), given)
                continue
            if field != "where" and all(isinstance(part, np.ndarray) for part in value):
                value = value if _survive_narrowing(value) else _as_codes(value)
        leaves[field] = value
    for field in WEIGHTING:
        value = getattr(design, field)
        is_pair = isinstance(value, tuple | list) and len(value) == 2
        parts = [
            _as_array(field, part) if _has_entries(part) else _Name(part) if is_name(part) else part
            for part in (value if is_pair else [value])
        ]
        leaves[field] = tuple(parts) if is_pair else parts[0]
    return list(leaves.values()), (tuple(leaves), tuple(static.items()))


def _unflatten(known: tuple, leaves: Iterable) -> Design:
    def restored(leaf: Any) -> Any:
        return leaf.ids if isinstance(leaf, _Codes) and leaf.ids is not None else _named(leaf)

    fields: dict[str, Any] = {
        field: tuple(map(restored, value)) if type(value) is tuple else _named(value)
        for field, value in zip(known[0], leaves, strict=True)
    }
    return Design(**fields, **{field: static.value for field, static in known[1]})


def _lists_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(is_name, value))


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray | jax.Array):
        value = value.tolist()
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


def _as_array(field: str, part: Any) -> Any:
    if isinstance(part, _ARRAYS):
        return part
    by_chain = len(shape_of(part)) > 1
    return as_host_array(field, part) if by_chain else read_entries(field, part)


def _groups(ids: Sequence[np.ndarray]) -> np.ndarray:
    """For each of all the ids, the place of the first that equals it."""
    joined = np.concatenate([part.ravel() for part in ids])
    _, first, inverse = np.unique(joined, return_index=True, return_inverse=True)
    return first[inverse]


def _survive_narrowing(ids: Sequence[np.ndarray]) -> bool:
    """Whether the ids make the same groups in the type that ``jit`` gives them."""
    with jax.numpy_dtype_promotion("standard"), np.errstate(over="ignore"):
        narrowed = [part.astype(jax.dtypes.canonicalize_dtype(part.dtype)) for part in ids]
        narrowed = [part.astype(jnp.result_type(*narrowed)) for part in narrowed]
    return np.array_equal(_groups(narrowed), _groups(in_one_type(ids)))


def _as_codes(ids: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The same groups under ids that stay distinct when ``jit`` narrows them to 32 bits."""
    groups = np.split(_groups(in_one_type(ids)), np.cumsum([part.size for part in ids[:-1]]))
    has_gaps, coded = any(np.isnan(part).any() for part in ids), []
    for part, numbers in zip(ids, groups, strict=True):
        numbers = numbers.reshape(part.shape).astype(np.int32)
        codes = (np.where(np.isnan(part), np.nan, numbers) if has_gaps else numbers).view(_Codes)
        codes.ids = part
        coded.append(codes)
    return tuple(coded)


def in_one_type(ids: Sequence[Any]) -> Sequence[Any]:
    """Times and floats in the coarsest of their types, so that equal ids compare equal."""
    types = [part.dtype for part in ids]
    if all(dtype.kind == "f" for dtype in types):
        return [part.astype(min(types, key=lambda dtype: dtype.itemsize)) for part in ids]
    return in_coarsest_unit(ids) or ids


jax.tree_util.register_pytree_node(Design, _flatten, _unflatten)


def check_design(design: Any, samples: int = 2, columns: Collection[Hashable] = ()) -> Design:
    """``samples`` is 1 if all the groups are in one table. A list may then hold each row's id, so
    it names columns only if that table has them among its ``columns``."""
    if design is None:
        return Design()
    if not isinstance(design, Design):
        raise ValueError(f"design must be a swjax.Design, not {type(design).__name__}.")
    for flag in "paired", "serial":
        if not isinstance(getattr(design, flag), bool | np.bool_):
            raise ValueError(f"Design's {flag} must be True or False.")
    for field in "strata", "clusters":
        names = getattr(design, field)
        if (
            _lists_names(names)
            and len({*names}) == len(names)
            and (samples > 1 or {*names} <= {*columns})
        ):
            crossed: dict[str, Any] = {field: Crossed(names)}
            design = dataclasses.replace(design, **crossed)
    for field in BY_ROW:
        value = getattr(design, field)
        is_pair = _has_entries(value) and len(value) == 2 and all(map(_has_entries, value))
        require(
            samples == 1 or value is None or bool(names_in(value)) or is_pair,
            f"{field} must be a pair of arrays, one for x and one for y, or the name of a column.",
        )
    _check_weighting(design, samples)
    if design.chains is not None:
        design = _with_chains_checked(design, samples)
    if design.paired and (design.strata is not None or design.clusters is not None):
        raise ValueError(
            "paired=True cannot be combined with strata or clusters. Pairs are strata of two rows "
            "already. For several rows of one subject on each side, give the subjects as strata "
            "and each subject's side as a cluster."
        )
    if design.serial and design.clusters is not None:
        raise ValueError(
            "serial=True and chains cannot be combined with clusters. Clusters move whole, so "
            "their rows may depend on each other in any way; leave serial and chains out."
        )
    return design


def _check_weighting(design: Design, samples: int) -> None:
    for field in WEIGHTING if samples == 2 else ():
        value = getattr(design, field)
        is_pair = (
            len(value) == 2 if isinstance(value, tuple | list) else shape_of(value)[:-1] == (2,)
        )
        require(
            value is None or is_name(value) or is_pair,
            f"{field} must be a pair, with its values at the rows of x and at those of y, or the "
            "name of a column that both have. A sample without weights takes None.",
        )
    if design.log_ratio is None:
        return
    require(design.weights is None, "Give either weights or log_ratio, which implies its own.")
    require(samples == 2, "log_ratio relates two samples. For several groups, give weights.")
    require(
        all(part is not None for part in for_each_sample(design.log_ratio)),
        "log_ratio is needed at the rows of both x and y. If it is known for one sample only, "
        "give its exponential as that sample's weights.",
    )
    require(
        not design.paired and design.clusters is None,
        "log_ratio is a ratio for one row, which says nothing of pairs or clusters. Give weights.",
    )


def for_each_sample(value: Any) -> tuple[Any, Any]:
    """What a checked ``weights`` or ``log_ratio`` gives for x and for y."""
    return (value, value) if value is None or is_name(value) else (value[0], value[1])


def _with_chains_checked(design: Design, samples: int) -> Design:
    require(
        shape_of(design.chains) in ([()] if samples == 1 else [(), (2,)]),
        "chains must be one number, which says how many chains each group holds end to end."
        if samples == 1
        else "chains must say how many chains x and y hold, as in chains=(4, 1).",
    )
    counts = design.chain_counts(samples)
    require(
        not design.paired or len(set(counts)) == 1,
        f"Paired samples need the same number of chains, but chains is {counts}.",
    )
    return dataclasses.replace(design, serial=True)


def with_columns_read(design: Design, x: Data, y: Data) -> Design:
    """The design with the entries of each column that it names."""
    read: dict[str, Any] = {
        field: Crossed((read_column("x", x, name), read_column("y", y, name)) for name in names)
        for field in BY_ROW
        if (names := names_in(getattr(design, field)))
    }
    return dataclasses.replace(design, **read)
