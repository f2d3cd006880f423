"""How much memory and work a user's function needs, which tracing shows without compiling."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.extend


class Footprint(NamedTuple):
    """The bytes of the largest array that a function makes, and a rough count of its operations."""

    largest: int
    work: float


def footprint(function: Callable, *arguments: Any) -> Footprint:
    sizes, work = zip((1, 1.0), *_steps(jax.make_jaxpr(function)(*arguments).jaxpr), strict=True)
    return Footprint(max(sizes), sum(work))


def _steps(jaxpr: Any, repeats: int = 1) -> Iterator[tuple[int, float]]:
    for equation in jaxpr.eqns:
        name, weight = equation.primitive.name, 1.0
        if name == "sort":
            weight = 50
        elif name == "dot_general":
            summed = equation.params["dimension_numbers"][0][0]
            weight += sum(equation.invars[0].aval.shape[axis] for axis in summed) / 30
        for variable in equation.outvars:
            if isinstance(variable.aval, jax.core.ShapedArray):
                size = variable.aval.size
                yield size * variable.aval.dtype.itemsize, repeats * weight * size
        turns = equation.params["length"] if name == "scan" else 30 if name == "while" else 1
        for value in jax.tree.leaves(list(equation.params.values())):
            if isinstance(value, jax.extend.core.Jaxpr | jax.extend.core.ClosedJaxpr):
                yield from _steps(getattr(value, "jaxpr", value), repeats * turns)
