"""Data as users hold it is read as the same numbers as a clean array, or is refused by name."""

import datetime
import subprocess
import sys
import tracemalloc
from collections import namedtuple
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from swjax.inputs.containers import collect, column_names, read_array, read_column
from swjax.inputs.samples import read_sample, read_samples, require_finite

X, Y = np.random.default_rng(0).integers(0, 256, (2, 6, 4)).astype(float)
NAMES = list("abcd")
WIDE = [2**60 + 1, 2**60 + 2050, -(2**60) - 3]


def read(data, **options):
    return read_samples({"x": data}, **options)[0]


def columns(rows, order=NAMES):
    return {name: rows[:, NAMES.index(name)] for name in order}


def exact_integers(sample, rows=slice(None)):
    low = np.broadcast_to(sample.low, sample.high.shape)
    return [int(a) + int(b) for a, b in zip(sample.high[rows, 0], low[rows, 0], strict=True)]


def with_row_3(value):
    rows = Y.astype(object)
    rows[3, 1] = value
    return rows


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        list,
        jnp.asarray,
        lambda a: list(jnp.asarray(a)),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(">i8"),
        lambda a: a.astype(np.uint64),
        lambda a: a.astype(object),
        lambda a: a.reshape(6, 2, 2),
        lambda a: [[Decimal(value) for value in row] for row in a],
        lambda a: [pd.Series(row) for row in a],
        lambda a: [pd.Series(row, range(i, i + 4)) for i, row in enumerate(a)],
        np.ma.masked_array,
        scipy.sparse.csr_array,
        scipy.sparse.coo_matrix,
        lambda a: list(scipy.sparse.csr_matrix(a)),
        pd.DataFrame,
        lambda a: pd.DataFrame(a).astype("Int64"),
        lambda a: pd.DataFrame(a).astype("Float32"),
        lambda a: pd.DataFrame(a).astype("float16"),
        lambda a: pd.DataFrame(a).astype("double[pyarrow]"),
        lambda a: pd.DataFrame(a).astype(pd.SparseDtype(float, 0)),
        lambda a: pd.DataFrame(a).astype(object),
        lambda a: pd.DataFrame({"e": list(a)}),
        lambda a: pd.Series(list(a)),
        lambda a: pd.MultiIndex.from_arrays(a.T),
        lambda a: pl.DataFrame(a).cast(pl.Decimal(9, 2)),
        lambda a: pl.Series(a),
        lambda a: pl.Series(a.tolist()),
        lambda a: pl.DataFrame({"e": a.reshape(6, 2, 2)}),
        lambda a: pl.DataFrame({"e": a[:, :3].tolist(), "f": a[:, 3]}),
        lambda a: pa.array(a.tolist()),
        lambda a: pa.table({"e": pa.array(a.tolist(), pa.list_(pa.float32(), 4))}),
        lambda a: {"w": a[:, :3], "b": {"c": a[:, 3]}},
    ],
)
def test_containers_give_the_numbers_of_the_array(hold):
    rows = read_sample(hold(X))
    np.testing.assert_array_equal(rows, X, strict=True)
    np.testing.assert_array_equal(read_array("x", hold(X)).reshape(X.shape), X)


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        list,
        pd.Series,
        pd.Index,
        pd.array,
        pl.Series,
        pa.array,
        lambda a: pa.chunked_array([a[:2], a[2:]]),
    ],
)
def test_one_dimensional_containers_and_booleans(hold):
    np.testing.assert_array_equal(read_sample(hold(X[:, 0] > 99)), X[:, :1] > 99)
    assert read_array("labels", hold(X[:, 0] > 99)).dtype == bool


def test_ranges():
    assert read_sample(range(7, -3, -4)).tolist() == [[7], [3], [-1]]


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tracked, half = torch.tensor(X, requires_grad=True), torch.tensor(X, dtype=torch.bfloat16)
    for data in (tracked, list(tracked), half, half.to_sparse()):
        np.testing.assert_array_equal(read_sample(data), X)
    assert read(half).eps.tolist() == [2.0**-7] * 4
    with pytest.raises(ValueError, match="limit"):
        read(torch.zeros(1).expand(10**6, 10**6))


@pytest.mark.parametrize(
    ("stored", "held", "eps"),
    [
        (bool, np.float32, 0),
        (np.uint8, np.float32, 0),
        (np.int16, np.float32, 0),
        (np.int32, np.float64, 0),
        (np.int64, np.float64, 0),
        (np.float16, np.float32, 2.0**-10),
        (jnp.bfloat16, np.float32, 2.0**-7),
        (np.float32, np.float32, 2.0**-23),
        (np.float64, np.float64, 2.0**-52),
        (np.longdouble, np.float64, 2.0**-52),
    ],
)
@pytest.mark.parametrize(
    "hold", [np.asarray, columns, lambda a: np.ma.masked_array(a, X[0, 0] == X)]
)
def test_the_stored_type_sets_the_float_and_its_epsilon(hold, stored, held, eps):
    sample = read(hold(X.astype(stored)))
    assert (sample.high.dtype, sample.low, sample.eps.tolist()) == (held, 0, [eps] * 4)
    np.testing.assert_array_equal(sample.high[1:], X.astype(stored).astype(float)[1:])


def test_each_column_keeps_its_own_epsilon_and_low_bits_when_aligned():
    y = {"c": np.float32([1, 2, 3]), "b": [0.5, 1, 2], "a": WIDE}
    _, sample = read_samples({"x": columns(X, "abc"), "y": pl.DataFrame(y)})
    assert sample.eps.tolist() == [0, 2.0**-52, 2.0**-23]
    assert exact_integers(sample) == WIDE


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_not_copied(dtype):
    rows = X.astype(dtype)
    assert np.shares_memory(read(rows).high, rows)


@pytest.mark.parametrize(
    "hold",
    [
        list,
        np.array,
        lambda a: np.array(a, object),
        lambda a: [[value, 0.5] for value in a],
        lambda a: [{"t": value} for value in a],
        lambda a: [*a, None],
        lambda a: [*a, 2**63, 2**70],
        lambda a: np.ma.masked_equal([*a, 0], 0),
        lambda a: pd.Series(a, dtype=object),
        lambda a: pd.Series([*a, None], dtype="Int64"),
        lambda a: pd.DataFrame({"t": a, "u": 0.5}),
        lambda a: pl.Series([*a, None]),
        lambda a: pl.Series(a, dtype=pl.Int128),
        lambda a: pa.array([*a, None]),
        lambda a: pl.Series([[value, None] for value in a], dtype=pl.Array(int, 2)),
    ],
)
def test_wide_integers_keep_every_bit(hold):
    sample = read(hold(WIDE))
    assert exact_integers(sample, slice(3)) == WIDE
    assert sample.eps[0] == 0


def test_the_largest_unsigned_integers_keep_every_bit():
    assert exact_integers(read(np.uint64([2**64 - 1, 5]))) == [2**64 - 1, 5]


TABLES = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pl.LazyFrame,
    pa.table,
    pa.record_batch,
    lambda c: pl.DataFrame(c).to_struct(),
    lambda c: pa.table(c).to_struct_array(),
    lambda c: pl.DataFrame(c).to_dicts(),
    lambda c: pd.Series(pl.DataFrame(c).to_dicts()),
    lambda c: pd.DataFrame(c).to_records(index=False),
    lambda c: [namedtuple("Row", c)(*row) for row in zip(*c.values(), strict=True)],
    lambda c: [row for _, row in pd.DataFrame(c).iterrows()],
    lambda c: [pd.Series(values, name=name) for name, values in c.items()],
    lambda c: pl.DataFrame(c).get_columns(),
]


@pytest.mark.parametrize("hold", TABLES)
def test_named_parts_follow_the_first_sample_with_names(hold):
    named = {"plain": X, "x": pd.DataFrame(columns(X)), "y": hold(columns(Y, "cadb"))}
    plain, x, y = read_samples(named)
    assert (plain.names, x.names, y.names) == (None, tuple(NAMES), tuple(NAMES))
    np.testing.assert_array_equal(y.high, Y)
    assert column_names(named["y"]) == list("cadb")


@pytest.mark.parametrize("hold", TABLES)
def test_a_text_column_can_be_read_alone_and_dropped(hold):
    table = hold({"id": list("uuvvww"), **columns(X)})
    assert read_column("x", table, "id").tolist() == list("uuvvww")
    np.testing.assert_array_equal(read(table, drop=["id"]).high, X)
    with pytest.raises(ValueError, match=r"x has non-numeric columns: \['id'\]"):
        read(table)


@pytest.mark.parametrize("hold", [dict, pd.Series])
def test_each_row_of_a_list_is_matched_by_its_own_names(hold):
    rows = [hold({"a": 1, "b": 2}), hold({"b": 4, "a": 3})]
    assert read_sample(rows).tolist() == [[1, 2], [3, 4]]


def test_fields_and_entries_of_columns_are_named_features():
    x = pl.DataFrame({"s": [{"a": 1, "b": 2}], "e": [[3, 4]]})
    y = pa.table({"e": [[7, 8]], "s": [{"b": 6, "a": 5}]})
    _, sample = read_samples({"x": x, "y": y})
    assert sample.names == ("s.a", "s.b", "e[0]", "e[1]")
    assert sample.high.tolist() == [[5, 6, 7, 8]]


@pytest.mark.parametrize(
    "names", [[np.nan, 1.0, 2.0, 3.0], [np.nan, "a", 0, ("b", 1)], [3, 2, 1, 0]]
)
@pytest.mark.parametrize("dtype", [float, int])
def test_names_need_not_be_text(names, dtype):
    x, y = (pd.DataFrame(rows.astype(dtype), columns=names) for rows in (X, Y))
    np.testing.assert_array_equal(read_samples({"x": x, "y": y.iloc[:, ::-1]})[1].high, Y)
    np.testing.assert_array_equal(read_column("x", x, float(names[0])), X[:, 0])
    np.testing.assert_array_equal(read(x, drop=[float(names[0])]).high, X[:, 1:])


def without_row_3(rows):
    return [*rows[:3], None, *rows[4:]]


@pytest.mark.parametrize(
    ("y", "column"),
    [
        (with_row_3(np.nan).astype(float), 1),
        (jnp.asarray(with_row_3(np.inf).astype(float)), 1),
        (with_row_3(None).tolist(), 1),
        (np.ma.masked_equal(with_row_3(-1).astype(int), -1), 1),
        (list(np.ma.masked_equal(with_row_3(-1).astype(int), -1)), 1),
        (pd.DataFrame(with_row_3(pd.NA)).astype("Float64"), 1),
        (pd.DataFrame(with_row_3(pd.NA), columns=NAMES), "b"),
        (pd.Series([True] * 3 + [None], dtype="boolean"), 0),
        (pl.DataFrame(with_row_3(None).tolist(), NAMES, orient="row"), "b"),
        (pl.DataFrame({"e": with_row_3(None).tolist()}, {"e": pl.Array(float, 4)}), "e[1]"),
        (
            pl.DataFrame({"e": without_row_3(Y.tolist())}, {"e": pl.Array(int, 4)}, strict=False),
            "e[0]",
        ),
        (pl.DataFrame({"a": X[:, 0], "e": with_row_3(None).tolist()}), "e[1]"),
        (pl.DataFrame({"a": X[:, 0], "e": without_row_3(Y.tolist())}), "e[0]"),
        (pl.DataFrame({"s": without_row_3([{"a": 1}] * 6)}), "s.a"),
        (pa.table({"s": without_row_3([{"a": 1}] * 6)}), "s.a"),
        (pa.table({"e": pa.array(without_row_3(Y.tolist()), pa.list_(pa.float64(), 4))}), "e[0]"),
        ([{"a": 1, "b": 2}] * 3 + [{"a": 1}], "b"),
    ],
)
def test_a_missing_value_is_blamed_on_its_row_and_column_unless_the_row_is_left_out(y, column):
    sample = read(y)
    require_finite("y", sample, np.arange(len(sample.high)) != 3)
    with pytest.raises(ValueError, match="y has a missing") as refusal:
        read_sample(y, "y")
    assert f"row 3, column {column!r}." in str(refusal.value)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (with_row_3("7"), "y must be numeric"),
        (with_row_3("7").tolist(), "y must be numeric"),
        (Y.astype(int).astype("timedelta64[s]"), "numeric"),
        (jax.random.split(jax.random.key(0)), "numeric"),
        (iter(Y), "numeric"),
        (Y + 1j, "complex"),
        (np.zeros((0, 4)), "y is empty"),
        ([], "y is empty"),
        ({}, "y is empty"),
        (pd.DataFrame(), "y is empty"),
        (pl.DataFrame(columns(Y[:0])), "y is empty"),
        (3.0, "one number"),
        (Y[:, :3], "4 and 3"),
        ([[1, 2, 3, 4], [1, 2]], "ragged: .* row 1"),
        (pl.DataFrame({"e": [[1, 2], [1, 2], [3]]}), "'e' of y is ragged: .* row 2"),
        ({"a": 1}, "'a' of y must have a row"),
        ({"a": [1, 2], "b": [1]}, "'a' has 2, 'b' has 1"),
        ([{"a": 1}, [2]], "Row 1 of y has no names"),
        ([pd.Series([1], [0], name="a"), pd.Series([1], [1], name="b")], "different indexes"),
        (pd.DataFrame(Y, columns=list("abce")), r"only x has \['d'\], and only y has \['e'\]"),
        (pd.DataFrame(Y, columns=list("abdd")), r"(?s)y has repeated column names.*'d'"),
        (pd.DataFrame(columns(Y)).astype({"b": "category"}), r"\['b'\].*one-hot"),
        (pl.DataFrame({"b": ["1"]}, {"b": pl.Categorical}), r"\['b'\].*one-hot"),
        (pa.table({"b": pa.array([10115]).dictionary_encode()}), r"\['b'\].*one-hot"),
        (pd.Series([10115], dtype="category"), "categories.*one-hot"),
        (pd.Categorical([10115]), "categories.*one-hot"),
        ([pd.Series([10115], dtype="category")] * 2, "categories.*one-hot"),
        ([pd.DataFrame(columns(Y))] * 2, "list of frames"),
        (pd.DataFrame(Y, columns=[np.nan, np.nan, 1, 2]), r"repeated column names: \[nan\]"),
        (pl.DataFrame({"day": [datetime.date(2020, 1, 1)]}), r"non-numeric columns: \['day'\]"),
    ],
)
def test_bad_samples_are_refused_with_the_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        read_samples({"x": pd.DataFrame(columns(X)), "y": y})


def test_images_with_channels_in_different_places_are_refused():
    shapes = {"flat": (5, 48), "x": (5, 3, 4, 4), "y": (5, 4, 4, 3)}
    with pytest.raises(ValueError, match=r"x .*\(3, 4, 4\).* y \(4, 4, 3\)"):
        read_samples({name: np.zeros(shape) for name, shape in shapes.items()})


@pytest.mark.parametrize(
    "make",
    [
        lambda: scipy.sparse.csr_array((50_000, 100_000)),
        lambda: np.broadcast_to(np.uint8(1), (2**14, 2**14 + 1)),
        lambda: {"a": np.broadcast_to(1, (2**14, 2**14)), "b": range(2**14)},
        lambda: range(10**30),
        lambda: [[0.0] * 10**5] * 10**5,
        lambda: pd.Series([np.zeros(10**5)] * 10**4),
        lambda: pl.LazyFrame().select(pl.repeat(0, 2**28 + 1, dtype=pl.Int8)),
    ],
)
@pytest.mark.parametrize("reader", [read_sample, lambda data: read_array("x", data)])
def test_too_many_values_are_refused_before_they_are_allocated(make, reader):
    data = make()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit"):
            reader(data)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_the_row_limit_counts_all_samples_and_gives_the_advice():
    assert len(read_samples({"x": range(9_999), "y": [0]}, max_rows=10_000)) == 2
    with pytest.raises(ValueError, match=r"limit of 10,000 rows\. Use sw_test\.$"):
        read_samples({"x": range(9_999), "y": [0, 1]}, max_rows=10_000, advice="Use sw_test.")


@pytest.mark.parametrize(
    "values", [WIDE, ["u", "v", "u"], [True, False, True], [datetime.date(2020, 1, 1)] * 3]
)
@pytest.mark.parametrize(
    "hold",
    [
        dict,
        pl.DataFrame,
        pa.table,
        lambda c: pd.DataFrame({"id": pd.array(c["id"])}),
        lambda c: pd.DataFrame(c, dtype=object).astype("category"),
    ],
)
def test_a_column_of_any_type_has_none_for_missing(hold, values):
    assert read_column("x", hold({"id": [*values, None]}), "id").tolist() == [*values, None]


@pytest.mark.parametrize(
    ("table", "cause"),
    [(X, "x is not a table.*'id'"), (columns(X), "x has no column 'id'"), ({"id": X}, "one entry")],
)
def test_a_column_that_cannot_be_read_is_named(table, cause):
    with pytest.raises(ValueError, match=cause):
        read_column("x", table, "id")


def test_a_collected_query_gives_ids_and_rows_in_one_order():
    query = pl.LazyFrame({"id": range(50)}).select(pl.col("id").shuffle()).with_columns(a="id")
    table = collect("x", query)
    np.testing.assert_array_equal(
        read(table, drop=["id"]).high[:, 0], read_column("x", table, "id")
    )


def test_each_sample_is_traced_or_not_on_its_own():
    @jax.jit
    def aligned(b, a):
        x, y = read_samples({"x": columns(X, "abc"), "y": {"c": [2**40 + 1] * 2, "b": b, "a": a}})
        assert isinstance(x.high, np.ndarray)
        assert y.eps.tolist() == [0, 2.0**-7, 0]
        return y.high, y.low

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        high, low = aligned(jnp.asarray([1, 2], jnp.bfloat16), np.int32([2**30 + 1, -5]))
    assert high.dtype == low.dtype == np.float32
    rows = np.asarray(high, float) + np.asarray(low, float)
    assert rows.tolist() == [[2**30 + 1, 1, 2**40 + 1], [-5, 2, 2**40 + 1]]


def test_ragged_traced_rows_are_refused():
    with pytest.raises(ValueError, match="x is ragged"):
        jax.jit(lambda a: read_sample([[a, a], [a]]))(1.0)


def test_gradients_pass_through_a_table():
    gradient = jax.grad(lambda a: read_sample({"a": a, "b": [3 * a[0], a[0]]}).sum())(jnp.ones(2))
    assert gradient.tolist() == [5, 1]


def test_reading_arrays_compiles_nothing_and_imports_no_frame_library():
    code = """
import sys, jax, numpy as np
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
from swjax.inputs.samples import read_sample
split = jax.NamedSharding(jax.make_mesh((2,), ("rows",)), jax.sharding.PartitionSpec("rows"))
sharded = jax.device_put(np.arange(8, dtype=np.int32).reshape(4, 2), split)
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
total = sum(read_sample(data).sum() for data in (sharded, {"a": sharded}, [sharded, sharded]))
print(total, events, {"pandas", "polars", "pyarrow"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == "112.0 [] set()"
