"""The paths that accelerators take, run on the CPU."""

import jax
import numpy as np
import pytest

from experiments.smooth.references import by_quadrature
from swjax.core.platforms import for_platform
from swjax.smooth.cloud import Cloud
from swjax.smooth.solver import solve_each


@for_platform(on_cpu=False)
@pytest.mark.parametrize(("shape", "tolerance"), [((64,), 5e-4), ((24, 24), 0.02)])
def test_batched_solves_match_quadrature(rng, shape, tolerance):
    values, real = rng.normal(size=64), np.arange(64) < 50
    cloud = Cloud(np.outer(values, np.eye(len(shape))[0]), real, 1.0)
    sides = np.pad([rng.permutation([1.0, -1.0] * 25) for _ in range(5)], ((0, 0), (0, 14)))
    norms = jax.jit(lambda cloud: solve_each(cloud, shape, lambda w: (w, 25), sides))(cloud).value
    truth = [by_quadrature(values[side > 0], values[side < 0], 1.0) for side in sides]
    np.testing.assert_allclose(norms, truth, rtol=tolerance)
