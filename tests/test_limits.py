"""Too much work is refused before anything is allocated, and the rest stays in bounded memory."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import swjax
from swjax.core.footprint import footprint

PREAMBLE = """
import resource, jax, numpy as np, optax, scipy.sparse, swjax
key, rng = jax.random.key(0), np.random.default_rng(0)
x, y = rng.normal(size=(2, 50, 100))
jax.numpy.zeros(1).block_until_ready()
def sample(key, n):
    return tuple(jax.random.normal(key, (2, n, 100)))
"""
TOO_MUCH = [
    "swjax.sw_test(key, x, y, num_permutations=10**9)",
    "swjax.adaptive_test(key, x, y, num_permutations=10**30)",
    "swjax.sw_test(key, x, y, num_projections=10**7)",
    "swjax.sliced_wasserstein_distance(key, x, y, num_projections=10**7)",
    "swjax.uniform_directions(key, 10**7, 100)",
    "swjax.orthogonal_directions(key, 10**5, 10**5)",
    "swjax.random_labels(key, 10**6, 10**6, 10**6)",
    "swjax.project(np.ones(10**6), np.ones(10**6))",
    "swjax.smooth_w1_interval(key, x[:, 0], y[:, 0], 1.0, num_resamples=10**9)",
    "swjax.sliced_wasserstein_interval(key, x, y, num_resamples=10**9)",
    "swjax.closer(key, x, y, y, num_projections=10**7)",
    "swjax.feature_tests(key, x, y, num_permutations=10**9)",
    "swjax.separability(key, range(10**7), range(99))",
    "swjax.compare(key, np.ones(10**6), np.arange(10**6) % 2)",
    "swjax.compare(key, np.ones(10**4), np.arange(10**4))",
    "swjax.power(key, sample, swjax.sw_test, 9, num_trials=10**9)",
    "swjax.power(key, sample, swjax.sw_test, 10**7)",
    "swjax.power(key, sample, swjax.sw_test, 1000, num_trials=10**6, batch_size=10**6)",
    "swjax.sample_size(key, sample, swjax.sw_test, min_n=10**7, max_n=10**7)",
    "swjax.fit(key, None, 0.0, x, None, optimizer=optax.sgd(0.1), num_steps=10**9)",
    "swjax.fit(key, None, 0.0, x, None, optimizer=optax.sgd(0.1), num_steps=1, num_samples=10**7)",
    "swjax.sw_test(key, *[scipy.sparse.csr_array((50_000, 100_000))] * 2)",
    "swjax.sw_test(key, range(10**10), range(9))",
    "swjax.mmd_test(key, *[np.broadcast_to(0.0, (10**6, 200))] * 2)",
]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run(code):
    command = [sys.executable, "-c", PREAMBLE + code]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=600, check=True
    ).stdout


@on_linux
def test_refusals_need_no_memory():
    code = f"""
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
for call in {TOO_MUCH!r}:
    try:
        eval(call)
    except ValueError as error:
        print("limit" in str(error) and call)
"""
    assert run(code).splitlines() == TOO_MUCH


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "most"),
    [
        # The adaptive statistic holds four forms of each value, and two sets of axes.
        ("swjax.adaptive_test(key, *rng.normal(size=(2, 20, 200_000)))", 2e9),
        ("swjax.sw_test(key, [1e3], rng.normal(size=30_000), p=1, num_permutations=30_000)", 1.5e9),
    ],
    ids=["wide rows", "one row against many, enumerated"],
)
def test_peak_memory_is_in_proportion(call, most):
    status = run(f"{call}\nprint(open('/proc/self/status').read())").split()
    assert int(status[status.index("VmHWM:") + 1]) * 1024 < most


def planned_bytes(function, *shapes):
    arguments = (jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def test_a_gradient_over_many_directions_holds_one_batch():
    shapes = (50_000, 10), (50_000, 10), (4096, 10)
    assert planned_bytes(jax.grad(swjax.sliced_wasserstein_cost), *shapes) < 0.5e9


@pytest.mark.slow
def test_the_row_limit_plans_no_large_array(key):
    rows = jax.ShapeDtypeStruct((2**24, 1), np.float32)
    assert footprint(jax.make_jaxpr(swjax.sw_test)(key, rows, rows)).largest < 0.6e9
