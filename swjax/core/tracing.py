"""The mode of a call: eager if it runs now, or traced under the caller's ``jit``, ``vmap`` or
``grad``. Only the gate, the driver and the edge may ask, and a test lists their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from functools import cache

import jax
import numpy as np
from jax.ad_checkpoint import checkpoint_name


class Mode(Enum):
    """Where the code stands: in a call of either mode, or inside one of swjax's own programs."""

    EAGER = auto()
    TRACED = auto()
    PROGRAM = auto()


_mode = ContextVar("mode", default=Mode.EAGER)


@contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    token = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(token)


def is_traced(*values: object) -> bool:
    """Whether any of the values is known only when a compiled function runs."""
    return any(map(_is_tracer_type, map(type, jax.tree_util.tree_leaves(values))))


def is_recording() -> bool:
    """Whether a ``jit`` is recording, so that even concrete arguments give traced results."""
    # Naming a value is the cheapest operation that a `jit` would record.
    return is_traced(checkpoint_name(np.int32(0), "probe"))


def is_eager() -> bool:
    """Whether the public function that is running had no traced argument, and runs now."""
    return _mode.get() is Mode.EAGER and not is_recording()


def is_in_program() -> bool:
    return _mode.get() is Mode.PROGRAM


@cache
def _is_tracer_type(kind: type) -> bool:
    return issubclass(kind, jax.core.Tracer)
