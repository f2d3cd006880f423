"""Spread independent rows of work over the devices of a mesh."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import jax
from jax.sharding import AbstractMesh, Mesh, PartitionSpec

from swjax.core.numerics import Array, Tree

Devices: TypeAlias = Mesh | AbstractMesh


def check_mesh(mesh: Any) -> Devices | None:
    """The mesh's devices along one axis, whatever axes the user gave it.

    A traced program runs on one set of devices, so there the caller's own mesh takes its place.
    """
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise ValueError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}.")
    in_force = jax.sharding.get_abstract_mesh()
    if not in_force.empty:
        return None if in_force.manual_axes else in_force
    return Mesh(mesh.devices.ravel(), ("swjax",), axis_types=(jax.sharding.AxisType.Auto,))


def entered(mesh: Devices | None) -> AbstractContextManager:
    """A context in which this mesh is in force."""
    if not isinstance(mesh, Mesh):
        return nullcontext()
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)


def map_over_devices(
    work: Callable[..., Tree], mesh: Devices, shares: jax.Array, *common: Tree
) -> Array:
    """Run ``work(shares[i], *common)`` on device ``i``, and give every device all the results."""

    def on_one_device(share: jax.Array, *common: Tree) -> Array:
        return jax.lax.all_gather(work(share[0], *common), mesh.axis_names)

    specs = (PartitionSpec(mesh.axis_names), *[PartitionSpec()] * len(common))
    # The check would make every loop, the user's too, declare which of its values vary by device.
    return jax.shard_map(
        on_one_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )(shares, *common)
