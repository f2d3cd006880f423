import datetime
import io

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

from swjax.inputs import pair_samples, read_samples, read_tables

KINDS = {
    "price": "number", "count": "number", "shop": "category", "code": "category",
    "paid": "boolean", "day": "date", "seen": "date",
}  # fmt: skip


def orders(seed, size=150):
    rng = np.random.default_rng(seed)
    seconds = pd.to_timedelta(rng.integers(0, 10**7, size), "s")
    frame = pd.DataFrame(
        {
            "price": rng.integers(100, 9999, size) / 4,
            "count": pd.array(rng.poisson(3, size), "Int64"),
            "shop": rng.choice(["north", "south", "a, b"], size),
            "code": [f"c{code}" for code in rng.integers(0, 70, size)],
            "paid": pd.array(rng.random(size) < 0.7, "boolean"),
            "day": (pd.Timestamp("2020-01-01") + seconds).normalize(),
            "seen": pd.Timestamp("2020-01-01", tz="America/New_York") + seconds,
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def encode(x, y, marked=None):
    return read_tables({"x": x, "y": y}).encode(marked)


def as_csv(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


CONTAINERS = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    # In pandas 3.0.6 this conversion overwrites the missing dates of the frame that it is given.
    "arrow types": lambda frame: frame.copy().convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype(dict.fromkeys(["shop", "code"], "category")),
    "enum": lambda frame: pl.from_pandas(frame).cast({"shop": pl.Categorical, "day": pl.Date}),
    "objects": lambda frame: frame.astype(object),
    "lists": lambda frame: pl.from_pandas(frame).to_dict(as_series=False),
    "records": lambda frame: frame.to_dict("records"),
    "pandas csv": lambda frame: pd.read_csv(as_csv(frame)),
    "polars csv": lambda frame: pl.read_csv(pl.from_pandas(frame).write_csv().encode()),
    "arrow csv": lambda frame: pyarrow.csv.read_csv(as_csv(frame)),
}


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_numbers(hold):
    x, y = orders(0), orders(1)
    expected = encode(x, y)[0].given
    for other in y, hold(y[y.columns[::-1]]):
        pair, features = encode(hold(x), other)
        assert dict(zip(features.names, features.kinds, strict=True)) == KINDS
        np.testing.assert_array_equal(pair.given, expected)


def test_the_encoding_knows_neither_the_order_nor_the_samples():
    rng = np.random.default_rng(0)
    pooled = pd.concat([orders(0), orders(1)])
    order = rng.permutation(len(pooled))
    expected = encode(pooled[:150], pooled[150:])[0].given[order]
    shuffled = pooled.iloc[order]
    np.testing.assert_array_equal(encode(shuffled[:40], shuffled[40:])[0].given, expected)
    np.testing.assert_array_equal(read_tables({"data": shuffled}).encode()[0].given, expected)


def test_a_small_table_by_hand():
    x = {"a": [1.0, None, 5.0], "b": ["u", "v", None], "e": [[1, 2], None, [3, 4]]}
    y = {"a": [2.0], "b": ["v"], "e": [[5, 6]]}
    pair, features = encode(x, y)
    assert pair.names[:5] == ("a", "a is missing", "b is missing", "b = v", "b = u")
    assert features.owners.tolist() == [0, 0, 1, 1, 1, 2, 2, 2] + [-1] * 16
    assert not pair.given[:, 8:].any()
    assert pair.given[:, :8].tolist() == [
        [1, 0, 0, 0, 1, 1, 2, 0],
        [2, 1, 0, 1, 0, 3, 4, 1],
        [5, 0, 1, 0, 0, 3, 4, 0],
        [2, 0, 0, 1, 0, 5, 6, 0],
    ]
    assert features.filled(slice(0, 2), 4).tolist() == [[False, True, False, False], [False] * 4]
    assert features.as_numbers(pair)[2].tolist() == [5, -1, 3, 4]
    scores = np.array([1.0, 2, 5, 4, 3, 0, 7, 6])
    assert features.largest(scores).tolist() == [2, 5, 7]
    assert jax.jit(features.largest)(scores).tolist() == [2, 5, 7]


def test_complete_numbers_stay_as_they_are():
    rng = np.random.default_rng(0)
    x, y = ({"a": rng.normal(size=9), "e": rng.normal(size=(9, 3))} for _ in "xy")
    pair, features = encode(x, y)
    expected = pair_samples(read_samples({"x": x, "y": y}), settle_rounding=True)
    np.testing.assert_array_equal(pair.rows, expected.rows)
    assert (features.names, features.kinds) == (("a", "e"), ("number", "vector"))


def test_spans_times_of_day_and_embeddings_survive_csv():
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta([90.5, None, -30, 200_000], "s"),
            "at": [datetime.time(1, 2, 3), datetime.time(23), None, datetime.time(0)],
            "e": [[0.5, 1], [2, 3], None, [4, -1e-3]],
            "region": ["NA", "EU", "EU", "AS"],
        }
    )
    pair, features = encode(frame, frame)
    assert features.kinds == ("duration", "duration", "vector", "category")
    known = pair.given[:4, features.is_value]
    assert known[[0, 2, 3], 0].tolist() == [90.5, -30, 200_000]
    assert known[[0, 1, 3], 1].tolist() == [3723, 82_800, 0]
    read = pd.read_csv(as_csv(frame))
    np.testing.assert_array_equal(encode(read, read)[0].given, pair.given)


def test_the_width_is_bounded_and_does_not_follow_the_gaps():
    rng = np.random.default_rng(0)
    many = {"id": [f"u{code}" for code in rng.integers(0, 3000, 5000)]}
    assert (encode(many, many)[1].owners == 0).sum() == 32 + 16 + 1
    full = orders(0).dropna().drop(columns="code")
    gappy = [full.assign(**dict.fromkeys(full.columns[:count], None)) for count in range(6)]
    assert len({encode(full, y)[0].rows.shape[1] for y in gappy}) == 1


def test_a_filled_gap_does_not_tell_the_precisions_apart():
    x = pd.DataFrame({"price": [9.99, None, 19.99, 4.99]})
    rows = encode(x, x.astype("float32"))[0].rows
    np.testing.assert_array_equal(rows[:4], rows[4:])


def test_rows_that_take_no_part_do_not_shape_the_encoding():
    x, y = orders(0), orders(1)
    pair, _ = encode(x, y, np.arange(300) < 200)
    np.testing.assert_array_equal(pair.given[:200], encode(x, y[:50])[0].given)


def test_codes_in_a_categorical_series_are_categories():
    x, y = (pd.Series(codes, dtype="category") for codes in ([10115, 80331], [10115.0, None]))
    assert encode(x, y)[1].levels == {0: ("10115", "80331")}


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"a": ["no", "yes"]}, {"a": [0, 1]}, "'a' holds text in x but numbers in y"),
        ({"a": [1]}, {"a": [datetime.date(2020, 1, 1)]}, "'a' holds numbers in x but dates in y"),
        ({"id": [*"abcdefgh"]}, {"id": [*"ijklmnop"]}, r"No column is left.*\['id'\]"),
        ({"e": np.ones((2, 3, 4))}, {"e": np.ones((2, 4, 3))}, r"'e' have shape \(3, 4\) in x"),
        (pd.DataFrame({"a": ["u"]})[:0], {"a": ["u"]}, "x is empty"),
        ({"a": ["u"], "b": [1]}, [1], "same number of features"),
        ([1j, 2], [1, 2], "complex"),
        ({"a": [["u", "v"]]}, {"a": [["u", "v"]]}, "Column 'a' of x holds a list"),
        ({"a": [1, None]}, {"a": [1, np.inf]}, "y has .* row 1, column 'a'. Replace infinities"),
        ({"a": ["u"]}, {"b": ["u"]}, "different columns"),
        ({"a": ["u"]}, [1], "'a' holds text in x but numbers in y"),
        ({"a": [1, None]}, [1, np.nan], "y has a missing.*row 1"),
        ([1, 2], [1, np.nan], "y has a missing.*data frames with gaps"),
        ({"a": jnp.ones(2)}, {"a": jnp.array([1, np.nan])}, "y has a missing"),
    ],
)
def test_what_cannot_be_compared_is_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        encode(x, y)
