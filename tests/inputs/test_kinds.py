"""What a column is taken for, and that the way it is stored is no difference."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swjax
from swjax.inputs import read_sample, read_tables
from swjax.inputs.encoding.columns import read_stored_column
from swjax.inputs.encoding.encoder import Encoder
from tests.references import normal

DAYS = pd.Series(pd.date_range("2021-03-05", periods=60, freq="5D"))
TIMES = DAYS + pd.to_timedelta(np.arange(60) * 1433, "s")
COUNTS = pd.Series(np.arange(60) * 37 + 500)


def encode(x, y, mask=None, **kinds):
    pair, features = read_tables({"x": {"c": x}, "y": {"c": y}}, kinds=kinds).encode(mask)
    return features.kinds[0], pair.given[:, features.owners == 0]


def assert_same_rows(x, y, kind, **kinds):
    found, rows = encode(x, y, **kinds)
    assert found == kind
    np.testing.assert_array_equal(*np.split(rows, 2))
    return rows[: len(x)]


def through_csv(column, read=pd.read_csv):
    return read(io.BytesIO(pd.DataFrame({"c": column, "row": 1}).to_csv(index=False).encode()))["c"]


def through_json(column):
    return pd.read_json(io.StringIO(column.to_json()), typ="series")


def as_text(column, spell=str):
    return column.astype(object).map(spell, na_action="ignore")


def in_format(style):
    return lambda times: times.dt.strftime(style)


ANYTHING = [
    lambda column: column,
    lambda column: column.astype(object),
    as_text,
    through_csv,
    lambda column: through_csv(column, pl.read_csv),
]
SCALARS = [*ANYTHING, pl.from_pandas, pa.array, lambda column: as_text(column, " {} ".format)]
DATES = [
    *SCALARS,
    *map(
        in_format,
        ["%d %b %Y %H:%M:%S", "%Y/%m/%d %I:%M:%S %p", "%c", "%Y%m%dT%H%M%S", "%d%b%Y:%H:%M:%S"],
    ),
]
# For each law: its kind, a draw of its distinct values, and the ways to store them.
LAWS = {
    "counts": (
        "number",
        lambda rng: rng.integers(-(10**6), 10**6, 30),
        [*SCALARS, lambda c: c.astype("Int32"), lambda c: as_text(c, "{:.2f}".format)],
    ),
    "prices": (
        "number",
        lambda rng: rng.integers(1, 10**6, 30) / 100,
        [*SCALARS, lambda c: c.astype("float32"), lambda c: as_text(c, "${:,.2f}".format)],
    ),
    "thirds": (
        "number",
        lambda rng: rng.integers(1, 300, 30) / 3,
        [*SCALARS, through_json, lambda c: c.round(6)],
    ),
    "flags": (
        "boolean",
        lambda rng: [True, False],
        [
            *SCALARS,
            lambda c: c.astype("boolean"),
            lambda c: as_text(c, lambda flag: str(flag).upper()),
        ],
    ),
    "days": (
        "date",
        lambda rng: rng.integers(0, 20_000, 30).astype("M8[D]"),
        [*DATES, lambda c: c.dt.date, lambda c: c.dt.to_period("D"), in_format("%B %d, %Y")],
    ),
    "moments": (
        "date",
        lambda rng: rng.integers(0, 2 * 10**18, 30).astype("M8[ns]"),
        [*DATES, lambda c: c.dt.as_unit("ms"), lambda c: c.dt.date, lambda c: c.dt.to_period("M")],
    ),
    "zoned": (
        "date",
        lambda rng: pd.to_datetime(rng.integers(0, 2 * 10**9, 30), unit="s", utc=True),
        [
            *SCALARS,
            *map(in_format, ["%Y-%m-%d %H:%M:%S UTC", "%F %T +0000 UTC", "%d/%b/%Y:%T %z"]),
            lambda c: c.dt.tz_convert("Asia/Tokyo"),
        ],
    ),
    "spans": (
        "duration",
        lambda rng: rng.integers(-(10**14), 10**15, 30).astype("m8[ns]"),
        [
            *SCALARS,
            lambda c: c.dt.as_unit("ms"),
            lambda c: as_text(c, pd.Timedelta.isoformat),
            lambda c: as_text(c, lambda t: str(t.floor("us").to_pytimedelta())),
        ],
    ),
    "words": (
        "category",
        lambda rng: ["None", "NA", "Zürich", "7", "a, b"],
        [*SCALARS, lambda c: c.astype("category"), lambda c: c.str.normalize("NFD")],
    ),
    "vectors": (
        "vector",
        lambda rng: list(rng.integers(1, 9, (30, 3)) / 3 * 10.0 ** rng.integers(-6, 6, (30, 1))),
        [*ANYTHING, lambda c: as_text(c, lambda row: str(row.tolist()))],
    ),
}


@pytest.mark.parametrize("law", LAWS)
@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), gaps=st.booleans(), choice=st.data())
def test_one_law_stored_in_two_ways_gives_the_same_rows(law, seed, gaps, choice):
    (kind, draw, ways), rng = LAWS[law], np.random.default_rng(seed)
    column = pd.Series(draw(rng)).sample(80, replace=True, random_state=rng, ignore_index=True)
    column = column.mask(rng.random(80) < 0.1) if gaps else column
    first, second = (ways[choice.draw(st.integers(0, len(ways) - 1))] for _ in "xy")
    assert_same_rows(first(column), second(column), kind)


@pytest.mark.parametrize(
    "style",
    ["%d %b %Y", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%A, %B %d %Y"],
)
def test_dates_in_any_common_style_are_the_days_since_1970(style):
    rows = assert_same_rows(DAYS.dt.strftime(style), DAYS, "date")
    np.testing.assert_array_equal(rows[:, 0], 18_691 + 5 * np.arange(60))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (["1,234.5", "-2", "."], [1234.5, -2]),
        (["1.234,5", "2,25"], [1234.5, 2.25]),
        (["1 234", "10 000"], [1234, 10_000]),
        (["1.234,5", 2.125, 7], [1234.5, 2.125, 7]),
        (["$1.50", "($10.00)"], [1.5, -10]),
        (["1", "0", "True", "false"], [1, 0, 1, 0]),
        (["1970-01-02 6PM", "1970-01-05/1970-01-11"], [1.75, 4]),
        (["45%", "7.5%"], [45, 7.5]),
        (["1e3", "−2", "007"], [1000, -2, 7]),
        (["9:30", "11:15 PM"], [34_200, 83_700]),
        (["59:10", "1:02:03"], [3550, 3723]),
        (["1970 Q2", "1970Q1"], [90, 0]),
    ],
)
def test_what_text_spells(text, values):
    np.testing.assert_array_equal(encode(text, text)[1][: len(values), 0], values)


def test_wide_integers_as_text_keep_every_digit():
    wide = [2**62 + 1, 2**62 + 4]
    pair = read_tables({"x": {"c": list(map(str, wide))}, "y": {"c": wide}}).encode()[0]
    assert np.diff(pair.rows[:, 0]).tolist() == [3, -3, 3]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (pd.Categorical(["10.0", "2.5"]), ["10", "2.5"]),
        (pd.Categorical(np.float32([9.99, 1 / 3])), pd.Categorical([9.99, 1 / 3])),
        (pd.Categorical([0, 1, None]), [0, 1, None]),
        (pd.Categorical([True, False]), ["true", "false"]),
        (pd.Categorical(DAYS[:3]), DAYS[:3].dt.strftime("%d %b %Y")),
        (pd.Categorical(["1 day", "7 days"]), ["1 day", "7 days"]),
        (pa.array([0.5, None, 2]).dictionary_encode(), ["0.50", "", "2"]),
        (pa.array(["u", None, "v"], pa.string_view()), ["u", None, "v"]),
        (["0", "1", "2", "3+"], [0, 1, 2.0, "3+"]),
        (["2010-11", "2011-12", "2012-13"], ["2010-11", "2011-12", "2012-13"]),
        (["TRUE", "false", "x"], [True, False, "x"]),
        (pd.array(["a", None], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))), ["a", None]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_categories_are_believed_and_each_value_is_one_level(x, y):
    assert len(np.unique(assert_same_rows(x, y, "category"), axis=0)) == len(x)


@pytest.mark.parametrize(
    ("x", "y", "levels"),
    [
        (np.array([7, 8, 9, "x"], object), np.array([7, 8, 9, 9], object), ("7", "8", "9", "x")),
        (["u", "v"], pd.Series(["v", "w"]), ("u", "v", "w")),
        (np.array([["u", "1.5"]]), np.array([["v", 2]], object), ("u", "v")),
        (pd.Categorical([0, 1]), np.array([1, 1]), ("0", "1")),
    ],
)
def test_text_needs_no_table(x, y, levels):
    assert read_tables({"x": x, "y": y}).encode()[1].levels == {0: levels}


FIRSTS = [f"{day:02}/{month:02}/2021" for day in (3, 5) for month in (4, 6)]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (FIRSTS, FIRSTS, "'03/04/2021', which reads two ways"),
        (["1,234", "2,500"], ["3,000"], "'1,234', which reads two ways"),
        (["1.234", "999"], [1234, 999], "'1.234', which reads two ways"),
        (["37:30", "8:30"], pd.to_timedelta([37.5, 8.5], "h"), "'37:30', which reads two ways"),
        (["45%", "30%"], ["0.45", "0.3"], "two styles"),
        (["13/04/2021", "04/13/2021"], ["04/13/2021", "04/14/2021"], "'13/04/2021' cannot be read"),
        ([*as_text(DAYS), "unknown"], DAYS, "'c' mostly spells dates, but 'unknown' cannot"),
        ([*as_text(DAYS[:3]), "0000-00-00"], as_text(DAYS[:3]), "'0000-00-00' cannot be read"),
        (as_text(TIMES) + " CST", as_text(TIMES) + " CST", "cannot be read as a date"),
        ([*as_text(COUNTS), "<5"], COUNTS, "mostly spells numbers, but '<5'"),
        (["[1. 2. ... 8. 9.]"] * 2, [[1, 2]], "vectors"),
        (TIMES.dt.tz_localize("Asia/Tokyo"), TIMES, "time zone in x but none in y"),
        (as_text(TIMES), as_text(TIMES) + "Z", "with a time zone but .* with none"),
    ],
)
def test_text_that_cannot_be_read_or_reads_two_ways_is_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        encode(x, y)


def test_kinds_settles_it():
    april = np.array(["2021-04-03", "2021-06-03", "2021-04-05", "2021-06-05"], "M8[D]")
    for style in "%d/%m/%Y", "day first":
        assert_same_rows(FIRSTS, april, "date", c=style)
    assert_same_rows([20210403, 20210603], april[:2], "date", c="%Y%m%d")
    assert_same_rows([*as_text(DAYS), "unknown"], [*DAYS, None], "date", c="date")
    assert_same_rows(["1,234", "2,500"], [1.234, 2.5], "number", c="1.234,5")
    assert_same_rows(["$1,234", "2,500"], [1234, 2500], "number", c="1,234.5")
    assert_same_rows(pd.Categorical(["5", "7"]), [5, 7], "number", c="number")
    assert_same_rows(["01234", "99999"], [1234, 99_999], "category", c="category")


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"c": "%m/%d/%Y"}, "cannot be read as a date. Check its entry in kinds"),
        ({"c": "%Y-%m-%d %H:%m"}, "kinds gives"),
        ({"c": "nominal"}, "kinds gives 'nominal' for column 'c'"),
        ({"d": "date"}, r"kinds names \['d'\]"),
    ],
)
def test_wrong_kinds_are_refused(kinds, message):
    with pytest.raises(ValueError, match=message):
        encode(DAYS.dt.strftime("%d/%m/%Y"), DAYS, **kinds)


def test_kinds_takes_no_common_value_for_a_placeholder():
    with pytest.raises(ValueError, match="'5 kg' cannot be read"):
        encode(["5 kg", "7", "8"] * 9, [5, 7, 8], c="number")


def test_kinds_names_an_arrays_columns_by_position():
    rows = normal(20, 3).round()
    features = read_tables({"x": rows, "y": rows}, kinds={0: "category", 1: "drop"}).encode()[1]
    assert (features.kinds, features.names) == (("category", "number"), None)


@pytest.mark.parametrize("spell", ["1.{}.0", "10.0.{}.1", "555 100 12{:02}", "1,2,{}"])
def test_digits_that_spell_no_number_are_categories(spell):
    codes = [spell.format(k) for k in range(40)]
    assert_same_rows(codes * 2, codes * 2, "category")


def test_a_masked_row_changes_nothing():
    mask = np.arange(121) != 7
    dirty = [*as_text(DAYS[:7]), "unknown", *as_text(DAYS[7:])]
    np.testing.assert_array_equal(encode(dirty, DAYS, mask)[1][mask], encode(DAYS, DAYS)[1])


def test_ids_and_saved_indexes_are_left_out_and_listed(key):
    table = pd.DataFrame({"v": normal(80), "name": [f"N{i}" for i in range(80)], "w": 1})
    files = io.BytesIO(), io.BytesIO()
    for part, file in zip((table[:40], table[40:]), files, strict=True):
        part.sample(frac=1, random_state=0).to_parquet(file)
    x, y = map(pyarrow.parquet.read_table, files)
    result = swjax.feature_tests(key, x, y, kinds={"w": "drop"}, num_permutations=99)
    assert result.feature_names == ("v",)
    for line in "as a saved index: __index_level_0__", "as ids or free text: name", "by request: w":
        assert f"Left out, {line}" in result.summary()
    assert read_sample(x.drop_columns("name")).shape == (40, 2)
    once = pd.read_csv(io.StringIO(table[["v"]].to_csv()))
    assert read_sample(pd.read_csv(io.StringIO(once.to_csv()))).shape == (80, 1)


def test_lists_of_the_widest_integers_are_read():
    column = pl.Series([[1, 2], [3, 2**70]], dtype=pl.List(pl.Int128))
    assert read_sample(column).tolist() == [[1, 2], [3, 2**70]]
    assert encode(column, column)[0] == "vector"


def test_a_fitted_encoder_treats_new_rows_as_it_did_the_old():
    def table(**columns):
        return {name: read_stored_column(name, part) for name, part in columns.items()}

    old = table(day=["25/12/2020", None, "27/12/2020"], shop=["u", "v", "w"])
    encoded = Encoder.fit({"x": old}, {}).transform(table(day=["01/02/2021", ""], shop=["w", "u"]))
    first, filled = (
        (datetime.date(*day) - datetime.date(1970, 1, 1)).days
        for day in ((2021, 2, 1), (2020, 12, 25))
    )
    assert encoded.sample.high[:, :5].tolist() == [[first, 0, 0, 0, 1], [filled, 1, 1, 0, 0]]


@pytest.mark.parametrize("kinds", [None, {"c": "number"}])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([i / 100 for i in range(99)], [f"{i}%" for i in range(99)]),
        ([f"${i}.50" for i in range(99)], [f"€{i}.50" for i in range(99)]),
        ([f"{i}.50" for i in range(99)], [f"{i},50" for i in range(99)]),
        ([f"{i}/03/2021" for i in range(1, 30)], [f"03/{i}/2021" for i in range(1, 30)]),
    ],
)
def test_samples_in_two_styles_are_refused_as_such(x, y, kinds):
    with pytest.raises(ValueError, match=r"'c' is written in two styles: .* in x but .* in y"):
        read_tables({"x": {"c": x}, "y": {"c": y}}, kinds=kinds).encode()


def test_ids_that_both_samples_hold_are_left_out():
    table = {"id": [f"ORD-{i}" for i in range(50)], "value": np.arange(50.0)}
    assert read_tables({"x": table, "y": table}).encode()[1].names == ("value",)
