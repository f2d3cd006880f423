"""Checks that need four devices, which a process must ask for before it uses JAX.

tests/test_sharding.py runs this file under pytest, in a process of its own.
"""

from functools import cache, partial

import jax
import numpy as np
import optax
import pytest
from jax import P
from jax.sharding import AxisType

import swjax
from experiments.training import train
from swjax.permutation import engine
from tests.test_package import CALLS

EXPLICIT, AUTOMATIC = (
    jax.make_mesh((4,), ("batch",), axis_types=(kind,))
    for kind in (AxisType.Explicit, AxisType.Auto)
)
SMALLER = jax.make_mesh((2,), ("other",), devices=jax.devices()[2:])
KEY, KEYS = jax.random.key(0), jax.random.split(jax.random.key(0), 4)
X, Y = np.float32(np.random.default_rng(0).normal(size=(2, 4, 32, 2)))
distance = partial(swjax.sliced_wasserstein_distance, num_projections=8)
assert_close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6)


def sharded(mesh, *arrays):
    return jax.device_put(arrays, jax.NamedSharding(mesh, P("batch")))


def on_each_device(function, mesh):
    def call(*shards):
        return jax.tree.map(lambda leaf: leaf[None], function(*(shard[0] for shard in shards)))

    return jax.shard_map(call, mesh=mesh, in_specs=P("batch"), out_specs=P("batch"))


def null_of(key, x, y, **options):
    options |= {"p": 1, "num_projections": 8, "num_permutations": 39}
    return swjax.sw_test(key, x, y, **options).null_distribution


def with_gradient(key, x, y):
    return jax.grad(distance, 1)(key, x, y) + distance(key, x, y)


def closing_over_data(key, x, y):
    def gap(rows, in_x):
        return abs((rows @ x[0]).mean(where=in_x))

    def generator(key, shift, n):
        return shift + x[0] + jax.random.normal(key, (n, 2))

    fitted = swjax.fit(key, generator, 0.0, y, distance, optimizer=optax.sgd(0.1), num_steps=2)
    test = swjax.permutation_test(key, x, y, gap, num_permutations=39)
    return test.null_distribution + fitted.params


@cache
def on_one_device(function):
    return np.array([jax.jit(function)(*own) for own in zip(KEYS, X, Y, strict=True)])


@pytest.mark.parametrize("name", CALLS)
def test_every_function_traces_on_a_sharded_batch_and_in_shard_map(name):
    def call(*arguments):
        return jax.tree.leaves(CALLS[name](*arguments))

    for mapped in jax.vmap(call), on_each_device(call, EXPLICIT):
        leaves = jax.jit(mapped).trace(*sharded(EXPLICIT, KEYS, X, Y)).out_info
        assert {leaf.shape[0] for leaf in leaves} == {4}


@pytest.mark.parametrize("function", [null_of, with_gradient, closing_over_data])
def test_batches_give_the_results_of_one_device(function):
    for mapped in jax.vmap(function), on_each_device(function, EXPLICIT):
        found = jax.jit(mapped)(*sharded(EXPLICIT, KEYS, X, Y))
        assert_close(found, on_one_device(function))
        assert not found.is_fully_replicated


@pytest.mark.parametrize("mesh", [EXPLICIT, AUTOMATIC], ids=["explicit", "automatic"])
def test_sharded_rows_give_the_results_of_one_device(mesh):
    expected, rows = on_one_device(null_of)[0], sharded(mesh, X[0], Y[0])
    key = KEYS[0]
    assert_close(jax.jit(partial(null_of, mesh=mesh))(key, *rows), expected)
    with jax.set_mesh(mesh):
        assert_close(null_of(key, *rows, mesh=SMALLER), expected)
        assert_close(jax.jit(with_gradient)(key, *rows), on_one_device(with_gradient)[0])


def test_shard_map_sums_the_gradient_of_a_shared_parameter():
    def loss(scale, x, y):
        return distance(KEY, x[0] * scale, y[0]) + distance(KEY, x[0], scale[None])

    def total(scale):
        return jax.vmap(loss, (None, 0, 0))(scale, X[:, None], Y[:, None]).sum()

    scale, specs = np.ones(2, np.float32), (P(), P("batch"), P("batch"))
    mapped = jax.shard_map(jax.grad(loss), mesh=EXPLICIT, in_specs=specs, out_specs=P())
    assert_close(jax.jit(mapped)(scale, *sharded(EXPLICIT, X, Y)), jax.jit(jax.grad(total))(scale))


def test_one_public_function_may_call_another_in_shard_map():
    def estimate(key, x, y):
        def generator(key, shift, n):
            return shift + jax.random.normal(key, (n, 2))

        options = {"optimizer": optax.sgd(0.1), "num_steps": 2}
        return swjax.fit_interval(key, generator, 1.0, y, distance, **options).estimate

    found = jax.jit(on_each_device(estimate, EXPLICIT))(*sharded(EXPLICIT, KEYS, X, Y))
    assert_close(found, on_one_device(estimate))


def test_float64_stays_off_the_mesh(monkeypatch):
    places, real = [], engine._prepare

    def spy(*arguments):
        found = real(*arguments)
        places.append((found.state.rows.dtype, len(found.state.rows.devices())))
        return found

    monkeypatch.setattr(engine, "_prepare", spy)
    x = np.r_[np.zeros(6), 1.7e9 + np.arange(4)]
    with jax.set_mesh(EXPLICIT):
        assert distance(jax.random.key(0), x, x + 20) == pytest.approx(20)
        assert swjax.sw_test(jax.random.key(0), x, x + 20, p=1).statistic == pytest.approx(20)
    assert places == [(np.float64, 1)]


def test_a_training_loop_on_a_sharded_batch_learns_and_logs_its_tests():
    log = train(jax.random.key(0), epochs=2, steps=30, side=4)
    assert log["loss"][1] < log["loss"][0] and 0 < min(log["p-value"]) <= 1
