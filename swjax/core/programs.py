"""Look inside the program that JAX records for a function."""

import hashlib
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal


def inner_programs(equation: JaxprEqn) -> list[Jaxpr | ClosedJaxpr]:
    """The bodies of a loop, the branches of a condition, or the function that a ``jit`` calls."""
    values = jax.tree.leaves(list(equation.params.values()))
    return [value for value in values if isinstance(value, Jaxpr | ClosedJaxpr)]


def count_operations(program: Jaxpr | ClosedJaxpr) -> int:
    """The program's equations, with those of all the programs inside it."""
    equations = getattr(program, "jaxpr", program).eqns
    inner = (own for equation in equations for own in inner_programs(equation))
    return len(equations) + sum(map(count_operations, inner))


def fingerprint(program: Jaxpr | ClosedJaxpr) -> Hashable:
    """A digest of the program, with the arrays that are built into it and that print leaves out.

    A user's function may read a global that has changed since it was compiled. With this among its
    static arguments, it is then compiled again.
    """
    digest = hashlib.sha256(str(program).encode())
    for value in _built_in_values(program):
        if isinstance(value, jax.Array) and not isinstance(value.dtype, np.dtype):
            value = jax.random.key_data(value)
        try:
            digest.update(np.asarray(value).tobytes())
        except jax.errors.TracerArrayConversionError:
            return object()  # The program belongs to one call of the caller's, and equals no other.
    return digest.hexdigest()


def _built_in_values(program: Jaxpr | ClosedJaxpr) -> Iterator[object]:
    body: Any = getattr(program, "jaxpr", program)
    yield from getattr(program, "consts", ())
    for equation in body.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for inner in inner_programs(equation):
            yield from _built_in_values(inner)
    yield from (atom.val for atom in body.outvars if isinstance(atom, Literal))
