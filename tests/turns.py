"""Count the loop turns that a traced program runs one after another on an accelerator.

The loops' counters are followed through the program. All that depends on the data is unknown, so
a branch on them counts as its longer side, and a loop that they alone end counts as `UNTIL_DONE`.
"""

from functools import cache, partial

import numpy as np
from jax.extend.core import Literal

from swjax.core.programs import inner_programs

UNTIL_DONE = 100
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vmap_call", "remat2", "checkpoint"}


def serial_turns(program):
    """For a closed jaxpr whose arguments are the data."""
    return _Frame(program, [_unknown] * len(program.in_avals)).turns()


def _unknown():
    return None


class _Frame:
    """One run of a jaxpr. Its arguments are functions, so only what a loop needs is computed."""

    def __init__(self, program, arguments):
        self.body = getattr(program, "jaxpr", program)
        constants = [lambda value=value: value for value in getattr(program, "consts", ())]
        names = [*self.body.constvars, *self.body.invars]
        self.values = dict(zip(names, [*constants, *arguments], strict=True))
        for equation in self.body.eqns:
            results = cache(partial(_evaluate, equation, self.read(equation.invars)))
            for k, name in enumerate(equation.outvars):
                self.values[name] = cache(lambda results=results, k=k: results()[k]())

    def read(self, atoms):
        return [
            (lambda atom=atom: atom.val) if isinstance(atom, Literal) else self.values[atom]
            for atom in atoms
        ]

    def outputs(self):
        return self.read(self.body.outvars)

    def turns(self):
        nested = (equation for equation in self.body.eqns if inner_programs(equation))
        return sum(_turns(equation, self.read(equation.invars)) for equation in nested)


def _branches(equation, index):
    branches, platforms = equation.params["branches"], equation.params.get("branches_platforms")
    if platforms:
        return [branches[platforms.index(None)]]
    return branches if index() is None else [branches[int(index())]]


def _evaluate(equation, inputs):
    name = equation.primitive.name
    if name in _CALLS:
        return _Frame(inner_programs(equation)[0], inputs).outputs()
    if name == "optimization_barrier":
        return inputs
    if name == "cond" and len(branches := _branches(equation, inputs[0])) == 1:
        return _Frame(branches[0], inputs[1:]).outputs()
    nothing = [_unknown] * len(equation.outvars)
    if name in ("cond", "while", "scan", "sort"):
        return nothing
    values = [get() for get in inputs]
    if name == "and" and any(value is not None and not np.any(value) for value in values):
        return [lambda: np.zeros(equation.outvars[0].aval.shape, equation.outvars[0].aval.dtype)]
    if any(value is None for value in values):
        return nothing
    found = equation.primitive.bind(*values, **equation.params)
    found = found if equation.primitive.multiple_results else [found]
    return [lambda value=value: value for value in found]


def _turns(equation, inputs):
    name, params = equation.primitive.name, equation.params
    if name == "cond":
        return max(_Frame(own, inputs[1:]).turns() for own in _branches(equation, inputs[0]))
    if name == "while":
        return _turns_of_while(params, inputs)
    program = inner_programs(equation)[0]
    if name == "scan":
        # An argument whose shape is not that of the body's is scanned over.
        fixed = [
            outer.aval.shape == inner.shape
            for outer, inner in zip(equation.invars, program.in_avals, strict=True)
        ]
        arguments = [get if same else _unknown for get, same in zip(inputs, fixed, strict=True)]
        length, unroll = params["length"], params["unroll"] or params["length"]
        own = 0 if unroll >= length else -(-length // unroll)
        return own + length * _Frame(program, arguments).turns()
    return _Frame(program, inputs).turns() if name in _CALLS else 0


def _turns_of_while(params, inputs):
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry, count, inner = inputs[second:], 0, 0
    while True:
        go_on = _Frame(params["cond_jaxpr"], [*inputs[:first], *carry]).outputs()[0]()
        if (count >= UNTIL_DONE) if go_on is None else not np.any(go_on):
            return count * (1 + inner)
        step = _Frame(params["body_jaxpr"], [*inputs[first:second], *carry])
        inner = inner if count else step.turns()
        # Counters are scalars, and are computed at once so that no chain of calls grows.
        outputs = zip(step.outputs(), step.body.outvars, strict=True)
        values = [
            get() if not atom.aval.shape and atom.aval.dtype.kind in "iu" else None
            for get, atom in outputs
        ]
        carry, count = [lambda value=value: value for value in values], count + 1
