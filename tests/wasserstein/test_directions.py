import jax
import numpy as np
import pytest
import scipy.stats

import swjax


@pytest.mark.parametrize("draw", [swjax.uniform_directions, swjax.orthogonal_directions])
def test_directions_are_uniform_on_the_sphere(key, draw):
    rows = np.asarray(draw(key, 3000, 3))
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-5)
    # Archimedes: on the sphere in 3-D every coordinate is uniform. Every third row is independent.
    for coordinate in rows[::3].T:
        assert scipy.stats.kstest(coordinate, "uniform", (-1, 2)).pvalue > 1e-3


def test_more_directions_extend_fewer(key):
    few, many = swjax.uniform_directions(key, 5, 3), swjax.uniform_directions(key, 3000, 3)
    np.testing.assert_allclose(few, many[:5], rtol=1e-6)


@pytest.mark.parametrize(("num", "dim"), [(7, 3), (2, 500)])
def test_each_frame_is_orthonormal(key, num, dim):
    rows = np.asarray(swjax.orthogonal_directions(key, num, dim))
    assert rows.shape == (num, dim)
    for frame in np.split(rows, range(dim, num, dim)):
        np.testing.assert_allclose(frame @ frame.T, np.eye(len(frame)), atol=1e-5)


def test_projection_asks_for_the_highest_precision():
    x = np.array([[4096.0], [4097.0]])
    assert np.diff(swjax.project(x, [[1]])).item() == 1
    assert "HIGHEST" in jax.jit(swjax.project).lower(x, np.ones((1, 1))).as_text()


@pytest.mark.parametrize(
    ("directions", "cause"),
    [(np.ones((2, 3)), r"\(num, 2\)"), (np.zeros((1, 2)), "zero"), ([[1, np.nan]], "directions")],
)
def test_bad_directions_are_refused(directions, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.project(np.ones((4, 2)), directions)
