"""What all the smooth functions share: checks of their arguments, size classes and lowering."""

import re

import jax
import numpy as np
import pytest

import swjax
from tests.references import compilations

FUNCTIONS = {
    "distance": lambda key, *args, **options: swjax.smooth_w1(*args, **options),
    "bounds": swjax.smooth_w1_bounds,
    "test": swjax.smooth_w1_test,
    "radius": lambda key, x, y, sigma, **options: swjax.smooth_w1_radius(key, x, sigma, **options),
    "interval": swjax.smooth_w1_interval,
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("sigma", [0, -1, np.nan, np.inf, "1", [1, 2]])
def test_bad_sigma(key, rng, name, sigma):
    with pytest.raises(ValueError, match="sigma must be a positive, finite number"):
        FUNCTIONS[name](key, *rng.normal(size=(2, 200)), sigma)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_missing_value_is_named(key, rng, name):
    x, y = rng.normal(size=(2, 200))
    x[17] = np.nan
    with pytest.raises(ValueError, match=r"x has a missing.*row 17"):
        FUNCTIONS[name](key, x, y, 1.0)


@pytest.mark.parametrize("name", ["distance", "test", "interval"])
@pytest.mark.parametrize("resolution", [0, 2.5, 10**6, (8, 8, 8)])
def test_bad_resolution(key, rng, name, resolution):
    with pytest.raises(ValueError, match="resolution"):
        FUNCTIONS[name](key, *rng.normal(size=(2, 200, 2)), 1.0, resolution=resolution)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test", {"num_permutations": 10**9}),
        ("test", {"num_permutations": 10**9, "calibration": "bootstrap"}),
        ("radius", {"num_resamples": 10**9}),
        ("interval", {"num_resamples": 10**9}),
        ("radius", {"resolution": 10**9}),
        ("distance", {"resolution": (1024, 1024, 1024)}),
    ],
)
def test_too_much_work_is_refused(key, rng, name, options):
    with pytest.raises(ValueError, match="limit"):
        FUNCTIONS[name](key, *rng.normal(size=(2, 200, 3)), 1.0, **options)


@pytest.mark.parametrize(
    ("name", "dim"),
    [
        *[(name, 1) for name in ("test", "distance", "radius", "interval")],
        pytest.param("test", 2, marks=pytest.mark.slow),
        pytest.param("test", 20, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_sizes_share_their_compiled_code(key, rng, name, dim):
    options = {"num_permutations": 19} if name == "test" and dim > 1 else {}
    counts = []
    for sizes in rng.integers(170, 241, size=(6, 2)):
        with compilations() as found:
            FUNCTIONS[name](key, *(rng.normal(size=(n, dim)) for n in sizes), 1.0, **options)
        counts.append(len(found))
    # The interval has six steps, and the others at most four. Earlier tests may have compiled some.
    assert counts[0] <= (6 if name == "interval" else 4)
    assert counts[1:] == [0] * 5


@pytest.mark.parametrize("name", ["test", "distance", "radius", "interval"])
def test_strict_promotion_changes_nothing(key, rng, name):
    x, y = rng.normal(size=(2, 200))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        strict = FUNCTIONS[name](key, x, y, 1.0)
    jax.tree.map(np.testing.assert_array_equal, strict, FUNCTIONS[name](key, x, y, 1.0))


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_lowers_for_accelerators(key, rng, name):
    x, y = rng.normal(size=(60, 2)), rng.normal(size=(70, 2))
    exported = jax.export.export(jax.jit(FUNCTIONS[name]), platforms=["cuda", "tpu"])
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        module = exported(key, x, y, 1.0).mlir_module()
    assert "callback" not in module and not re.search("[<x]f64>", module)
    products = [line for line in module.splitlines() if "dot_general" in line and "=" in line]
    assert all("HIGHEST" in line for line in products if "stablehlo.dot_general" in line)
