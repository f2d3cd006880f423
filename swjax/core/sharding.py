"""Run a public function under the caller's mesh, as if there were one device.

Explicit mesh axes and ``shard_map`` both add to the types of arrays, and JAX then wants every sort,
gather and loop to say what becomes of that. So the additions are taken off the arguments here, and
put back on the results, and no other code has to know of them.
"""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import partial, reduce, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from swjax.core.devices import Devices
from swjax.core.nesting import map_arrays
from swjax.core.tracing import is_eager, is_recording, is_traced

_NO_MESH = Mesh(np.empty((), object), ())
# One public function may call another, and arrays must not be cast twice.
_is_inside = ContextVar("is_inside", default=False)


class _Casts(NamedTuple):
    """Between the caller's types of array and swjax's, and the context that goes with each."""

    inward: Callable[[jax.Array], jax.Array]
    outward: Callable[[jax.Array], jax.Array]
    inner_mesh: AbstractMesh
    outer_mesh: AbstractMesh


def call_unsharded(function: Callable, args: tuple, kwargs: dict, arrays: list[jax.Array]) -> Any:
    """``function(*args, **kwargs)``, whatever mesh is in force or its ``arrays`` lie on."""
    meshes = jax.sharding.get_abstract_mesh(), *map(_mesh_of, arrays)
    mesh = next((own for own in meshes if not own.empty), None)
    if mesh is None or _is_inside.get():
        return function(*args, **kwargs)
    # A user's function may close over arrays that lie on the mesh, or that vary by device.
    has_functions = any(map(_is_function, (*args, *kwargs.values())))

    if is_eager():
        # The data are read on the host, and the call chooses its own devices.
        args, kwargs = map_arrays(to_host, (args, kwargs))
        with nullcontext() if has_functions and kwargs.get("mesh") is None else no_mesh():
            return function(*args, **kwargs)

    if mesh.manual_axes:
        function = _as_invariant(function, arrays, mesh.manual_axes if has_functions else ())
    if mesh.auto_axes or mesh.explicit_axes:
        function = _across(function, _to_automatic(mesh))
    return function(*args, **kwargs)


def no_mesh() -> AbstractContextManager:
    """A context for an eager call, in which no mesh is in force."""
    # `set_mesh` acts when it is made, and refuses to be made under `vmap` or `grad`.
    with jax.core.eval_context():
        return jax.set_mesh(_NO_MESH)


def to_host(array: jax.Array) -> Any:
    """A concrete array as NumPy's, or a key as one that follows the default device."""
    if isinstance(array.dtype, np.dtype):
        return np.asarray(array)
    words: Any = np.asarray(jax.random.key_data(array))
    with no_mesh():
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(array))


def replicate(mesh: Devices | None, tree: Any) -> Any:
    """Copy concrete arrays to every device. On several hosts, each must hold the same values."""
    if not isinstance(mesh, Mesh):
        return tree

    def copy(leaf: Any) -> Any:
        if is_traced(leaf) or not getattr(leaf, "is_fully_addressable", True):
            return leaf
        if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            bits = copy(jax.random.key_data(leaf))
            return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))
        # Unlike a transfer between devices, this checks that the hosts agree.
        on_host = np.asarray(leaf, jnp.result_type(leaf))
        return jax.device_put(on_host, NamedSharding(mesh, PartitionSpec()))

    return jax.tree.map(copy, tree)


def as_recorded(array: jax.Array, recorded: Any) -> jax.Array:
    """An array that a user's function closed over, back on the explicit axes that its type had."""
    if not recorded.sharding.mesh.explicit_axes:
        return array
    with jax.sharding.use_abstract_mesh(recorded.sharding.mesh):
        return jax.sharding.reshard(array, recorded.sharding)


def _across(function: Callable, casts: _Casts) -> Callable:
    """The function on swjax's side of the casts. Those handed to it run on the caller's again."""
    back = _Casts(casts.outward, casts.inward, casts.outer_mesh, casts.inner_mesh)

    def handed_back(argument: Any) -> Any:
        @wraps(argument, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            if jax.sharding.get_abstract_mesh() != casts.inner_mesh:  # swjax has its own shard_map
                return argument(*args, **kwargs)
            return _cast_call(_on_side(argument, inside=False), back, args, kwargs)

        return call if _is_function(argument) else argument

    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(handed_back, args))
        kwargs = {name: handed_back(value) for name, value in kwargs.items()}
        return _cast_call(_on_side(function, inside=True), casts, args, kwargs)

    return call


def _on_side(function: Callable, inside: bool) -> Callable:
    def call(*args: Any, **kwargs: Any) -> Any:
        token = _is_inside.set(inside)
        try:
            return function(*args, **kwargs)
        finally:
            _is_inside.reset(token)

    return call


def _cast_call(function: Callable, casts: _Casts, args: tuple, kwargs: dict[str, Any]) -> Any:
    with jax.sharding.use_abstract_mesh(casts.inner_mesh):
        args, kwargs = map_arrays(casts.inward, (args, kwargs))
        result = function(*args, **kwargs)
    with jax.sharding.use_abstract_mesh(casts.outer_mesh):
        return map_arrays(casts.outward, result)


def _to_automatic(mesh: AbstractMesh) -> _Casts:
    """Give each device whole arrays, with explicit axes made automatic.

    The batch axis of a caller's ``vmap`` is out of sight here, and stays sharded.
    """
    automatic = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))

    def whole(target: AbstractMesh, array: jax.Array) -> jax.Array:
        if _mesh_of(array).empty and not is_recording():  # only `jit` can bring it onto the mesh
            return array
        sharding = NamedSharding(target, PartitionSpec())
        if mesh.explicit_axes:
            return jax.sharding.reshard(array, sharding)
        return jax.lax.with_sharding_constraint(array, sharding)

    return _Casts(partial(whole, automatic), partial(whole, mesh), automatic, mesh)


def _as_invariant(function: Callable, arrays: list[jax.Array], also_along: tuple) -> Callable:
    """Inside ``shard_map``, hide that the arguments vary by device, and mark the results so.

    An inner ``shard_map`` without ``check_vma`` would hide it too, but it would average the
    gradient over the devices.
    """

    def templates() -> tuple[jax.Array, jax.Array]:
        varied = [*arrays, *map(jax.lax.axis_index, also_along)]
        invariant = _type_of(np.False_)
        return invariant, reduce(operator.or_, map(_type_of, varied), invariant)

    def hide(array: jax.Array) -> jax.Array:
        invariant, varying = templates()
        # `where` makes it vary as all do, so that a shared array's gradient is still summed.
        return _retype.bind(jnp.where(varying, array, array), varying, invariant)

    def mark(array: jax.Array) -> jax.Array:
        return _retype.bind(array, *templates())

    def call(*args: Any, **kwargs: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh()
        hidden = _across(function, _Casts(hide, mark, mesh, mesh))
        # Outside `jit`, shard_map would take the hidden arrays for copies of one.
        return jax.jit(lambda: hidden(*args, **kwargs))()

    return function if operator.eq(*map(jax.typeof, templates())) else call


def _is_function(argument: Any) -> bool:
    return callable(argument) and not isinstance(argument, Mesh)  # a mesh is a decorator too


def _mesh_of(array: jax.Array) -> AbstractMesh:
    return jax.typeof(array).sharding.mesh


def _type_of(array: Any) -> jax.Array:
    """A scalar that varies over the same mesh axes as the array."""
    return jax.lax.full_like(array, False, bool, shape=())


def _retyped(array: Any, old: Any, new: Any) -> Any:
    sharding = new.sharding.update(spec=array.sharding.spec)
    return new.update(
        shape=array.shape, dtype=array.dtype, weak_type=array.weak_type, sharding=sharding
    )


def _retype_transposed(cotangent: Any, array: Any, old: jax.Array, new: jax.Array) -> list:
    return [_retype.bind(ad.instantiate_zeros(cotangent), new, old), None, None]


# The identity on an array that varies as the scalar `old` does, typed to vary as `new` does.
_retype = Primitive("swjax_retype")
_retype.def_impl(lambda array, old, new: array)
_retype.def_abstract_eval(_retyped)
mlir.register_lowering(_retype, lambda context, array, old, new: [array])
ad.defjvp(_retype, lambda tangent, array, old, new: _retype.bind(tangent, old, new), None, None)
ad.primitive_transposes[_retype] = _retype_transposed
batching.primitive_batchers[_retype] = lambda operands, axes: (_retype.bind(*operands), axes[0])
