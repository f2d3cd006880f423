"""Run a public function under the caller's mesh, as if there were one device.

Explicit mesh axes and ``shard_map`` both add to the types of arrays, and JAX then wants every sort,
gather and loop to say what becomes of that. So the additions are taken off the arguments here, and
put back on the results, and no other code has to know of them.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from swjax.nesting import arrays_in, map_arrays
from swjax.tracing import is_plain, is_traced

_NO_MESH = Mesh(np.empty((), object), ())


def call_unsharded(function: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
    """``function(*args, **kwargs)``, whatever mesh is in force or the arguments lie on."""
    arrays, mesh = arrays_in((args, kwargs)), jax.sharding.get_abstract_mesh()
    meshes = (jax.typeof(array).sharding.mesh for array in arrays)
    mesh = next((own for own in (mesh, *meshes) if not own.empty), mesh)
    if mesh.empty:
        return function(*args, **kwargs)

    def call(replacements: list) -> Any:
        new = dict(zip(map(id, arrays), replacements, strict=True))
        new_args, new_kwargs = map_arrays(lambda array: new[id(array)], (args, kwargs))
        return function(*new_args, **new_kwargs)

    if is_plain(arrays):
        return _off_the_mesh(call, arrays)
    if mesh.manual_axes:
        call = partial(_as_invariant, call)
    return _replicated(call, arrays, mesh)


def to_host(array: jax.Array) -> Any:
    """A concrete array as NumPy's, or a key as one that follows the default device."""
    if isinstance(array.dtype, np.dtype):
        return np.asarray(array)
    words: Any = np.asarray(jax.random.key_data(array))
    return jax.random.wrap_key_data(words, impl=jax.random.key_impl(array))


def _off_the_mesh(call: Callable, arrays: list[jax.Array]) -> Any:
    """A plain call reads its data on the host, and chooses its own devices."""
    # `set_mesh` acts when it is made, and refuses to be made under `vmap` or `grad`.
    with jax.core.eval_context():
        no_mesh = jax.set_mesh(_NO_MESH)
    with no_mesh:
        return call([to_host(array) for array in arrays])


def _replicated(call: Callable, arrays: list[jax.Array], mesh: AbstractMesh) -> Any:
    """Give each device whole arrays, with explicit axes made automatic.

    The batch axis of a caller's ``vmap`` is out of sight here, and stays sharded.
    """
    if not mesh.auto_axes and not mesh.explicit_axes:
        return call(arrays)
    automatic = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))
    whole, whole_automatic = (NamedSharding(own, PartitionSpec()) for own in (mesh, automatic))
    with jax.sharding.use_abstract_mesh(automatic):
        if mesh.explicit_axes:
            arrays = jax.sharding.reshard(arrays, whole_automatic)
        result = call(jax.lax.with_sharding_constraint(arrays, whole_automatic))
    if not mesh.explicit_axes:
        return result
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.reshard(result, whole)


def _as_invariant(call: Callable, arrays: list[jax.Array]) -> Any:
    """Inside ``shard_map``, hide that the arguments vary by device, and mark the results so.

    An inner ``shard_map`` without ``check_vma`` would do that too, but it would average the
    gradient over the devices.
    """
    invariant = _type_of(np.False_)
    varying = reduce(operator.or_, map(_type_of, arrays), invariant)
    if jax.typeof(varying) == jax.typeof(invariant):
        return call(arrays)

    def hide(array: Any) -> Any:
        # `where` makes it vary as all do, so that a shared array's gradient is still summed.
        return _retype.bind(jnp.where(varying, array, array), varying, invariant)

    # Recording the call brings out the arrays that a user's function closes over.
    hidden = [hide(array) for array in arrays]
    recorded, shapes = jax.make_jaxpr(lambda: call(hidden), return_shape=True)()
    constants = [hide(value) if is_traced(value) else value for value in recorded.consts]
    results = jaxpr_as_fun(ClosedJaxpr(recorded.jaxpr, constants))()
    marked = [_retype.bind(result, invariant, varying) for result in results]
    return jax.tree.unflatten(jax.tree.structure(shapes), marked)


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
