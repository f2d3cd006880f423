import inspect
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import swjax
from swjax import bounds

TESTS = ["sw_test", "adaptive_test", "mmd_test", "projected_wasserstein_test"]


def draw(key, n):
    return jax.random.normal(key, (n, 2))


def fit(key, x, y, function=swjax.fit):
    def generator(key, shift, n):
        return draw(key, n) + shift

    loss = swjax.sliced_wasserstein_distance
    return function(key, generator, y[0], x, loss, optimizer=optax.adam(0.1), num_steps=3)


def sequential(key, x, y):
    init, update = swjax.sequential_test()
    return update(init(key, -x), x, y)


# Every public function that runs on a device, as a function of (key, x, y).
CALLS = {
    **{name: getattr(swjax, name) for name in [*TESTS, "sliced_wasserstein_distance"]},
    "sw_test at p = 1": partial(swjax.sw_test, p=1),
    "permutation_test": lambda key, x, y: swjax.permutation_test(
        key, x, y, lambda rows, in_x: rows[:, 0].sum(where=in_x), stop_after=5
    ),
    "traced design": lambda key, x, y: swjax.sw_test(
        key, x, y, design=swjax.Design(strata=(x[:, 0], y[:, 0]), clusters=(x[:, 1], y[:, 1]))
    ),
    "serial design": partial(swjax.adaptive_test, design=swjax.Design(serial=True)),
    "uniform_directions": lambda key, x, y: swjax.uniform_directions(key, 5, 3),
    "orthogonal_directions": lambda key, x, y: swjax.orthogonal_directions(key, 5, 3),
    "project": lambda key, x, y: swjax.project(x, y),
    "wasserstein_1d_cost": lambda key, x, y: swjax.wasserstein_1d_cost(
        x[:, 0], y[:, 0], u_weights=x[:, 1]
    ),
    "sliced_wasserstein_cost": lambda key, x, y: swjax.sliced_wasserstein_cost(x, y, y),
    "random_labels": lambda key, x, y: swjax.random_labels(key, 5, 3, 4),
    "permutation_statistics": lambda key, x, y: swjax.permutation_statistics(
        x, y, y, swjax.random_labels(key, 5, len(x), len(y))
    ),
    "power": lambda key, x, y: swjax.power(key, lambda key, n: (draw(key, n), y), swjax.sw_test, 9),
    "type_i_error": lambda key, x, y: swjax.type_i_error(key, draw, swjax.mmd_test, 9),
    "smooth_w1": lambda key, x, y: swjax.smooth_w1(x, y, 1.0),
    "smooth_w1_radius": lambda key, x, y: swjax.smooth_w1_radius(key, x, 1.0),
    **{
        name: partial(getattr(swjax, name), sigma=1.0)
        for name in ["smooth_w1_bounds", "smooth_w1_test", "smooth_w1_interval"]
    },
    "sequential_test": sequential,
    "fit": fit,
    "fit_interval": partial(fit, function=swjax.fit_interval),
    "compare": lambda key, x, y: swjax.compare(key, x, np.arange(len(x)) % 3),
    "posterior_test": lambda key, x, y: swjax.posterior_test(
        key, x, x[:, None] + y[None, :3], given=x
    ),
    "copying_test": lambda key, x, y: swjax.copying_test(key, x, y, -y),
    "log_ratio": lambda key, x, y: swjax.mmd_test(
        key, x, y, design=swjax.Design(log_ratio=(x[:, 0], y[:, 0]))
    ),
    "thinning": lambda key, x, y: swjax.sw_test(
        key, x, y, num_projections=64, design=swjax.Design(weights=(x[:, 0], None))
    ),
    "closer": lambda key, x, y: swjax.closer(key, x, y, -y),
    "weights": lambda key, x, y: swjax.sliced_wasserstein_distance(key, x, y, x_weights=x[:, 0]),
    **{
        name: getattr(swjax, name)
        for name in ["feature_tests", "separability", "sliced_wasserstein_interval"]
    },
    "bounds": lambda key, x, y: (
        bounds.required_size(bounds.guaranteed_separation(x[0], x[1], radius=1), radius=1).n,
        bounds.multinomial_lower_bound(x[0], num_categories=4),
        bounds.bounded_support_lower_bound(x[0], diameter=1, dim=2),
    ),
}
FUNCTIONS = {name for name in swjax.__all__ if inspect.isfunction(getattr(swjax, name))}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_lowers_for_cuda_and_tpu_in_strict_modes(key, name):
    leaves = jax.jit(lambda *arguments: jax.tree.leaves(CALLS[name](*arguments)))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        exported = jax.export.export(leaves, platforms=["cuda", "tpu"])(
            key, jnp.ones((150, 2)), jnp.ones((170, 2))
        )
    assert not re.search(r"[<x]f64>", exported.mlir_module())
    assert exported.platforms == ("cuda", "tpu")
    products = [
        line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line
    ]
    assert [line for line in products if "HIGHEST" not in line] == []


def spectral_gap(rows, in_x):
    first, second = (jnp.linalg.eigvalsh((rows.T * own) @ rows) for own in (in_x, ~in_x))
    return abs(first - second).sum()


def two_spectra(key, x, y):
    return 1 / (1 + spectral_gap(jnp.concatenate([x, y]), np.arange(2 * len(x)) < len(x)))


@pytest.mark.parametrize(
    "call",
    [
        jax.vmap(swjax.adaptive_test, (None, 0, 0)),
        jax.vmap(swjax.projected_wasserstein_test, (None, 0, 0)),
        lambda key, x, y: swjax.orthogonal_directions(key, 9, 3),
        lambda key, x, y: swjax.permutation_test(key, x[0], y[0], spectral_gap),
        lambda key, x, y: swjax.type_i_error(key, draw, two_spectra, 9, alpha=0.5),
    ],
    ids=["adaptive", "projected", "directions", "own statistic", "own test"],
)
@pytest.mark.slow
def test_no_lapack_call_is_batched_on_a_cpu(key, call):
    """Two such calls can deadlock, but whether they do depends on the cores and on chance."""
    rows = np.ones((7, 20, 4), np.float32)
    with jax.default_device("cpu"):
        text = jax.jit(call).trace(key, rows, rows).lower(lowering_platforms=("cpu",)).as_text()
    operands = re.findall(r"@lapack_.* : \(tensor<([\dx]+)xf32>", text)
    assert {shape.count("x") for shape in operands} == {1}


def test_every_public_function_is_lowered_and_documented():
    assert FUNCTIONS - set(CALLS) == {"sample_size"}
    reference = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert {name for name in FUNCTIONS if f"`{name}(" not in reference} == set()


def test_importing_starts_no_backend_and_loads_no_matplotlib():
    # JAX refuses to set the number of devices once a backend has started.
    code = (
        "import sys, jax, swjax; jax.config.update('jax_num_cpu_devices', 3);"
        "print('matplotlib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


SOURCES = {
    path.relative_to(Path(swjax.__file__).parent).with_suffix("").as_posix(): path.read_text(
        "utf-8"
    )
    for path in Path(swjax.__file__).parent.rglob("*.py")
}
KNOW_THE_MODE = {
    "the core": "core/tracing core/xp core/compilation core/sharding",
    "the gate": "inputs/arrays inputs/samples inputs/pair inputs/pool permutation/ids "
    "permutation/plan wasserstein/measures",
    "the driver": "core/driver simulation/trials smooth/refinement",
    "the edge": "core/edge",
}
LAYERS = (
    "core inputs permutation wasserstein report two_sample effects checks sequential smooth "
    "fitting simulation bounds plot"
)


def test_only_the_gate_the_driver_and_the_edge_know_the_mode():
    asks = re.compile(r"core\.tracing|core import .*tracing|core\.Tracer\b|trace_state")
    assert {name for name, text in SOURCES.items() if asks.search(text)} == {
        name for names in KNOW_THE_MODE.values() for name in names.split()
    }


def test_imports_run_one_way():
    layers = LAYERS.split()
    for name, text in SOURCES.items():
        if name != "__init__":
            used = {layers.index(own) for own in re.findall(r"^from swjax\.(\w+)", text, re.M)}
            assert max(used, default=0) <= layers.index(name.split("/")[0]), name
