"""A state as a flat mapping of plain arrays, named by their places in ``Record``.

Users keep these for days, so a change to any field's name, shape or meaning needs a new version and
a migration here. tests/sequential/saved holds a state of each version.
"""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import jax
import numpy as np

from swjax.core.edge import as_result
from swjax.core.numerics import default_float
from swjax.inputs.encoding.schema import Schema
from swjax.sequential.record import Level, Record
from swjax.two_sample.adaptive.mixture import NAMES

VERSION = 1


def to_arrays(state: Record) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(Record(*state))
    return {
        "version": np.array(VERSION, np.int32),
        "schema": np.frombuffer(state.schema.encode(), np.uint8).copy(),
        "alpha": np.frombuffer(repr(float(state.alpha)).encode(), np.uint8).copy(),
        **{
            jax.tree_util.keystr(path, simple=True, separator="."): np.array(a)
            for path, a in leaves
        },
    }


def from_arrays(arrays: Mapping[str, Any]) -> Record:
    if not isinstance(arrays, Mapping) or "version" not in arrays:
        raise ValueError("arrays must be the mapping that to_arrays gave, or np.load of its file.")
    if (version := int(arrays["version"])) != VERSION:
        raise ValueError(
            f"This state has format {version}, but this swjax opens only {VERSION}. Upgrade swjax."
        )

    def restore(kind: Any, path: str) -> Any:
        """The part of this type, whose own parts are found from its annotations."""
        if get_origin(kind) is dict:
            return {name: restore(jax.Array, f"{path}.{name}") for name in NAMES}
        if hasattr(own := get_origin(kind) or kind, "_fields"):
            hints = get_type_hints(own).items()
            parts = {name: get_args(kind)[0] if isinstance(h, TypeVar) else h for name, h in hints}
            return own(*(restore(parts[name], f"{path}.{name}".lstrip(".")) for name in parts))
        if path not in arrays:
            raise ValueError(f"The saved state lacks {path!r}. Save all that to_arrays gives.")
        array = np.asarray(arrays[path])
        if kind in (Schema, Level):
            return kind(array.astype(np.uint8).tobytes().decode())
        return array.astype(default_float()) if array.dtype.kind == "f" else array

    return as_result(restore(Record, ""))
