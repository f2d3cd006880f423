"""How much memory and work a user's function needs, which tracing shows without compiling."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr

from swjax.core.platforms import runs_on_cpu
from swjax.core.programs import inner_programs

_LAPACK = {value.name for name, value in vars(jax.lax.linalg).items() if name.endswith("_p")}


class Footprint(NamedTuple):
    """What a function needs.

    Attributes:
        largest: The bytes of the largest array that it makes.
        work: A rough count of its operations.
        matrices: How many it hands to LAPACK's routines.
    """

    largest: int
    work: float
    matrices: int


def footprint(program: ClosedJaxpr) -> Footprint:
    steps = _steps(program.jaxpr)
    sizes, work, matrices = zip((1, 1.0, 0), *steps, strict=True)
    return Footprint(max(sizes), sum(work), sum(matrices))


def _steps(jaxpr: Any, repeats: int = 1) -> Iterator[Footprint]:
    for equation in jaxpr.eqns:
        name, weight = equation.primitive.name, 1.0
        if name == "sort":
            weight = 50
        elif name == "dot_general":
            summed = equation.params["dimension_numbers"][0][0]
            weight += sum(equation.invars[0].aval.shape[axis] for axis in summed) / 30
        elif name in _LAPACK:
            yield Footprint(0, 0, math.prod(equation.invars[0].aval.shape[:-2]))
        for variable in equation.outvars:
            if isinstance(variable.aval, jax.core.ShapedArray):
                size = variable.aval.size
                yield Footprint(size * variable.aval.dtype.itemsize, repeats * weight * size, 0)
        turns = equation.params["length"] if name == "scan" else 30 if name == "while" else 1
        programs = inner_programs(equation)
        if platforms := equation.params.get("branches_platforms"):
            own = ("cpu",) if runs_on_cpu() and ("cpu",) in platforms else None
            programs = [p for p, names in zip(programs, platforms, strict=True) if names == own]
        for program in programs:
            yield from _steps(getattr(program, "jaxpr", program), repeats * turns)
