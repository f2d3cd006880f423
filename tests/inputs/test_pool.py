"""Data as users hold it pools to the same numbers as a clean array, or is refused by name."""

from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from swjax.inputs import pool_samples

X, Y = np.random.default_rng(0).integers(0, 256, (2, 6, 4)).astype(float)
NAMES = list("abcd")


def assert_holds(pool, x, y):
    """The pool is x and y, up to one shift."""
    restored = np.asarray(pool.points, float) * 2.0 ** int(pool.exponent)
    expected = np.concatenate([x, y]).reshape(len(restored), -1)
    np.testing.assert_array_equal(restored - restored[0], expected - expected[0])


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        jnp.asarray,
        lambda a: a.astype(np.uint8),
        lambda a: jnp.asarray(a, jnp.uint8),
        lambda a: a.astype(np.float16),
        lambda a: jnp.asarray(a, jnp.bfloat16),
        lambda a: a.astype(jnp.bfloat16),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.int64) + 2**62,
        lambda a: a.astype(np.uint64) + np.uint64(2**63),
        lambda a: a + 1e12,
        lambda a: a.reshape(6, 2, 2),
        lambda a: [[Decimal(value) for value in row] for row in a],
        np.ma.masked_array,
        scipy.sparse.csr_array,
        pd.DataFrame,
        lambda a: pd.DataFrame(a).astype("Int64"),
        lambda a: pd.DataFrame(a, columns=NAMES).assign(a=a[:, 0].astype(np.int64) + 2**62),
        lambda a: pl.DataFrame(a, schema=NAMES),
    ],
)
def test_containers_and_types(hold):
    assert_holds(pool_samples(hold(X), hold(Y)), X, Y)


@pytest.mark.parametrize("hold", [np.asarray, list, pd.Series, pl.Series])
def test_one_dimensional_containers_and_booleans(hold):
    x, y = X[:, 0] > 99, Y[:, 0] > 99
    assert_holds(pool_samples(hold(x), hold(y)), 1.0 * x, 1.0 * y)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x, y = torch.tensor(X, requires_grad=True), torch.tensor(Y, dtype=torch.bfloat16)
    assert_holds(pool_samples(x, y), X, Y)


@pytest.mark.parametrize("second", [pd.DataFrame, pl.DataFrame])
def test_frames_are_aligned_by_name(second):
    y = second({name: Y[:, NAMES.index(name)] for name in "cadb"})
    assert_holds(pool_samples(pd.DataFrame(X, columns=NAMES), y), X, Y)


def test_an_outlier_does_not_cost_the_others_their_digits():
    pool = pool_samples(1e9 + np.array([0.25, 0.5, 1.0]), [1e9, 0.0])
    assert np.diff(pool.x[:, 0]).tolist() == [
        gap / 2.0 ** int(pool.exponent) for gap in (0.25, 0.5)
    ]


def with_row_3(value):
    rows = Y.astype(object)
    rows[3, 1] = value
    return rows


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (with_row_3(np.nan).astype(float), "y has .* row 3"),
        (jnp.asarray(with_row_3(np.inf).astype(float)), "y has .* row 3"),
        (with_row_3(None).tolist(), "y has .* row 3"),
        (pd.DataFrame(with_row_3(pd.NA)).astype("Float64"), "y has .* row 3"),
        (pd.DataFrame(with_row_3(pd.NA)), "y has .* row 3"),
        (pl.DataFrame(with_row_3(None).tolist(), orient="row"), "y has .* row 3"),
        (np.ma.masked_equal(with_row_3(-1).astype(int), -1), "y has .* row 3"),
        (jnp.asarray(with_row_3(3e38).astype(float)), "fill values"),
        (with_row_3("7"), "y must be numeric"),
        (np.zeros((0, 4)), "y is empty"),
        (3.0, "one number"),
        (Y[:, :3], "4 and 3"),
        (Y + 1j, "complex"),
        ([[1, 2, 3, 4], [1, 2]], "ragged"),
        (Y.astype(int).astype("timedelta64[s]"), "numeric"),
        ({"a": 1}, "numeric"),
    ],
)
@pytest.mark.parametrize("x", [X, jnp.asarray(X)])
def test_bad_samples_are_refused_with_the_cause(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        pool_samples(x, y)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (pd.DataFrame(Y, columns=list("abce")), r"only x has \['d'\], and only y has \['e'\]"),
        (pd.DataFrame(Y, columns=NAMES).astype({"b": str}), r"non-numeric columns: \['b'\]"),
        (pd.DataFrame(Y, columns=NAMES)[list("abcdd")], r"repeated column names: \['d'\]"),
    ],
)
def test_bad_frames_are_refused_with_the_columns(y, cause):
    with pytest.raises(ValueError, match=cause):
        pool_samples(pd.DataFrame(X, columns=NAMES), y)


def test_images_with_channels_in_different_places_are_refused():
    with pytest.raises(ValueError, match=r"\(3, 4, 4\).*\(4, 4, 3\)"):
        pool_samples(np.zeros((5, 3, 4, 4)), np.zeros((5, 4, 4, 3)))


@pytest.mark.parametrize("scale", [2.0**-100, 1.0, 2.0**119])
def test_traced_data_pool_alike(scale):
    assert_holds(jax.jit(pool_samples)(scale * X, -scale * Y), scale * X, -scale * Y)
