"""What all the smooth functions share: checks of their arguments, and lowering to XLA."""

import jax
import numpy as np
import pytest

import swjax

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


@pytest.mark.parametrize("name", FUNCTIONS)
def test_lowers_for_accelerators(key, rng, name):
    x, y = rng.normal(size=(60, 2)), rng.normal(size=(70, 2))
    exported = jax.export.export(jax.jit(FUNCTIONS[name]), platforms=["cuda", "tpu"])
    module = exported(key, x, y, 1.0).mlir_module()
    assert "callback" not in module
    products = [line for line in module.splitlines() if "dot_general" in line and "=" in line]
    assert all("HIGHEST" in line for line in products if "stablehlo.dot_general" in line)
