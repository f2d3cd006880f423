"""Print results with and without a mesh. Arguments: devices here, then optionally a
coordinator's address and this process's number."""

import contextlib
import json
import sys
from functools import partial

import jax
import numpy as np

import swjax


def shifted(key, n):
    x, y = jax.random.normal(key, (2, n))
    return x, y + 0.5, swjax.Design(where=(x > -1, y < 1))


def draw(key, n):
    return jax.random.normal(key, (n,))


def t_test(key, x, y):
    return jax.scipy.stats.norm.sf(y.mean() - x.mean())


def results(mesh, shard=False):
    key, (x, y) = jax.random.key(0), np.random.default_rng(0).normal(size=(2, 30, 3))
    if shard:
        x, y = jax.device_put((x, y), jax.NamedSharding(mesh, jax.P("rows")))
    # Neither 7 directions nor 11 trials divide among the devices.
    single = swjax.sw_test(key, x, y, num_projections=7, num_permutations=99, mesh=mesh)
    test = partial(swjax.sw_test, p=1, num_permutations=99)
    power = swjax.power(key, shifted, test, 10, num_trials=11, batch_size=2, mesh=mesh)
    level = swjax.type_i_error(key, draw, t_test, 10, num_trials=11, mesh=mesh, alpha=0.5)
    options = {"num_projections": 7, "stop_after": 9, "mesh": mesh}
    paired = swjax.sw_test(key, x, y, p=1, design=swjax.Design(paired=True), **options)
    found = {
        "pvalues": np.append(power.pvalues, [single.pvalue, paired.pvalue, power.rate, level.rate]),
        "statistics": np.append(single.null_distribution, level.pvalues),
    }
    return {name: values.tolist() for name, values in found.items()}


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(sys.argv[1]))
    if sys.argv[2:]:
        address, number = sys.argv[2], int(sys.argv[3])
        jax.distributed.initialize(
            address,
            2,
            number,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    mesh = jax.make_mesh((2, jax.device_count() // 2), ("rows", "columns"))
    # One process also follows the newer style, with a mesh in force and sharded rows.
    with contextlib.nullcontext() if sys.argv[2:] else jax.set_mesh(mesh):
        print(json.dumps({"devices": mesh.size, **results(mesh, shard=not sys.argv[2:])}))
