"""``jax.jit`` with a bound on the compiled code that stays in memory.

JAX keeps thousands of executables, and on a CPU each holds up to hundreds of memory mappings. A
process that runs out of those crashes. JAX frees an executable with the function that it came
from, so each signature gets a function of its own, and the least recently used is dropped.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from inspect import signature
from typing import Any, Generic, ParamSpec, TypeVar

import jax

from swjax.core.platforms import for_platform, runs_on_cpu, settled_platform
from swjax.core.programs import count_operations
from swjax.core.tracing import Mode, in_mode, is_eager, is_recording, is_traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OPERATIONS_IN_ANY_PROGRAM = 200  # what even the smallest one weighs


class Store:
    """Jitted functions, of which the least recently used go once they weigh over ``capacity``."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Callable, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> Callable | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, jitted: Callable, weight: int) -> None:
        with self._lock:
            self._weight += weight - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = jitted, weight
            while self._weight > self.capacity and len(self._entries) > 1:
                self._weight -= self._entries.popitem(last=False)[1][1]


# A program weighs its operations. On a CPU each takes up to 0.3 mappings and 10 kB, and Linux
# allows a process 65,530 mappings.
programs = Store(100_000)
# A call inside another `jit` leaves only a trace. Those are many, and must not evict programs.
_traces = Store(1024)


def compiled(
    *static: str, options: Mapping[str, Any] | None = None
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Compile a function as ``jax.jit`` does, in the store that all of swjax shares.

    Args:
        static: The names of the arguments that select the code.
        options: For the compiler. They apply to eager calls, since only an outermost ``jit``
            can take them.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        names = tuple(signature(function).parameters)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Result:
            named = dict(zip(names, args, strict=False), **kwargs)
            settings = tuple(named.pop(name, None) for name in static)
            leaves, tree = jax.tree_util.tree_flatten(named)
            types = [(getattr(leaf, "shape", ()), getattr(leaf, "dtype", None)) for leaf in leaves]
            traced = is_traced(leaves)
            store = _traces if traced and is_recording() else programs
            runs_now = not traced and is_eager()
            chosen = dict(options or {}) if runs_now else {}
            on_cpu = runs_on_cpu() if runs_now else settled_platform()
            key = function, settings, tree, bool(chosen), on_cpu, *types
            if (jitted := store.get(key)) is not None:
                return jitted(*args, **kwargs)

            twin = in_mode(Mode.PROGRAM)(for_platform(on_cpu)(function))
            jitted = jax.jit(twin, static_argnames=static, compiler_options=chosen)
            result, weight = jitted(*args, **kwargs), 1
            if store is programs:  # JAX has kept the trace, so this does not trace again
                program = jitted.trace(*args, **kwargs).jaxpr
                weight = count_operations(program) + _OPERATIONS_IN_ANY_PROGRAM
            store.put(key, jitted, weight)
            return result

        return call

    return decorate


def staged(*static: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """For a function of ``xp``: concrete arguments run it now, and traced ones as one program."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        jitted = compiled(*static)(function)

        @wraps(function)
        def either(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return (jitted if is_traced(args, kwargs) else function)(*args, **kwargs)

        return either

    return decorate


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bound(Generic[Result]):
    """A partial function that is a pytree. Unlike a closure, it finds its compiled code again."""

    arrays: tuple
    function: Callable[..., Result] = field(metadata={"static": True})
    settings: tuple[tuple[str, Hashable], ...] = field(metadata={"static": True})

    def __call__(self, *more: object) -> Result:
        return self.function(*self.arrays, *more, **dict(self.settings))


def bind(function: Callable[..., Result], *arrays: object, **settings: Hashable) -> Bound[Result]:
    """The function with its first arguments, which may be traced, and its static keywords."""
    return Bound(arrays, function, tuple(settings.items()))
