"""Find and replace the JAX arrays in the containers that users pass."""

import dataclasses
import operator
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

_WITHOUT_ARRAYS = {bool, int, float, str, type(None), np.ndarray}


def map_arrays(change: Callable[[jax.Array], Any], value: Any) -> Any:
    """``value`` with its JAX arrays changed, and every part that has none left as it is.

    ``jax.tree.map`` would sort the columns of a dict, and visit each number in a list.
    """
    if isinstance(value, jax.Array):
        return change(value)
    if callable(value) or isinstance(value, Iterator):
        return value
    parts, rebuild = _take_apart(value)
    if set(map(type, parts)) <= _WITHOUT_ARRAYS:
        return value
    changed = [map_arrays(change, part) for part in parts]
    return value if all(map(operator.is_, changed, parts)) else rebuild(changed)


def arrays_in(value: Any) -> list[jax.Array]:
    """The JAX arrays in ``value``, in the order in which ``map_arrays`` meets them."""
    found = []

    def note(array: jax.Array) -> jax.Array:
        found.append(array)
        return array

    map_arrays(note, value)
    return found


def _take_apart(value: Any) -> tuple[Collection, Callable[[list], Any]]:
    """A container's parts, and the function that makes one like it from others."""
    if type(value) in (tuple, list):
        return value, type(value)
    if type(value) is dict:
        return value.values(), lambda new: dict(zip(value, new, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        parts, rebuild = _take_apart(fields)
        return parts, lambda new: dataclasses.replace(value, **rebuild(new))
    leaves, tree = jax.tree.flatten(value)
    return [] if jax.tree_util.treedef_is_leaf(tree) else leaves, partial(jax.tree.unflatten, tree)
