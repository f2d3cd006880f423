import pickle
from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.text import Text
from scipy.stats import wasserstein_distance

import swjax
from experiments.adaptive.tables import shipped
from swjax.permutation.several import read_groups
from tests.references import normal, report_of

ODD = "<b>cost</b> $\\bad$\n{0} and a name that goes on for far too long"


@pytest.fixture(scope="module")
def penguins():
    table = shipped("plotnine", "penguins").rename(columns={"bill_length_mm": ODD})
    table["seen"] = pd.to_datetime(table.year.astype(str))
    table["heavy"] = table.body_mass_g > 3700
    return [table[table.species == s].drop(columns="species") for s in ("Adelie", "Chinstrap")]


@pytest.fixture(scope="module")
def result(penguins):
    return swjax.adaptive_test(jax.random.key(0), *penguins, num_permutations=99)


def test_the_frame_agrees_with_pandas_and_scipy(penguins, result):
    frame = result.to_frame(group_names=["a", "c"]).set_index("feature")
    assert frame.index[:2].tolist() == [ODD, "island"]
    assert sorted(frame.index) == sorted(penguins[0])
    for name in ODD, "body_mass_g":
        x, y = (table[name].dropna() for table in penguins)
        found = frame.loc[name, ["a_median", "c_median", "a_iqr", "c_mean", "c_sd", "a_missing"]]
        iqr = x.quantile(0.75) - x.quantile(0.25)
        expected = [x.median(), y.median(), iqr, y.mean(), y.std(), 1 / 152]
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-9)
        spread = min((own - own.median()).abs().mean() for own in (x, y)) * (np.pi / 2) ** 0.5
        size = wasserstein_distance(x, y) / spread
        assert frame.loc[name, "size"] == pytest.approx(size)
    assert frame.loc["island", "moved"].startswith("Dream: 37% → 100%; Torgersen: 34% → 0%")
    assert isinstance(result.to_frame("polars"), pl.DataFrame)


def test_the_summary_reads_in_the_users_units_and_keeps_text_as_text(result):
    summary = result.summary(separability=swjax.Interval(0.99, 0.95, 1))
    assert summary.startswith("The samples differ: p = 0.01\nSeparability: AUC 0.99, from 0.95")
    assert "38.8 (36.8 to 40.8)" in summary.splitlines()[4]
    assert "2008-01-01" in summary and "46% true" in summary
    assert "and 7 more features" in result.summary(top=2)
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()


def test_the_report_follows_the_result_without_being_a_field(result):
    assert len(result) == 14
    for copy in pickle.loads(pickle.dumps(result)), jax.device_get(result), result._replace():
        assert copy.summary() == result.summary()
    with pytest.raises(ValueError, match="not a batch"):
        jax.tree.map(lambda leaf: np.stack([leaf, leaf]), result).summary()


@pytest.mark.parametrize("change", [lambda y, k: y + k, lambda y, k: k * y], ids=["shift", "scale"])
def test_the_size_keeps_growing_and_has_no_units(change):
    def size(amount, unit):
        x, y = normal(2, 300)
        return report_of(unit * x, unit * change(y, amount)).sizes.max()

    assert size(100, 1) > 8 * size(10, 1) > 25 * size(2, 1)
    assert size(10, 1e-200) == pytest.approx(size(10, 1))


def test_the_sheet_shows_every_name_whole_and_as_plain_text(result):
    figure = swjax.plot.differences(result, group_names=["_first", "$\\second$"])
    figure.canvas.draw()
    assert [title for ax in figure.axes if (title := ax.get_title())][2] == "island"
    assert [text.get_text()[1:] for text in figure.legends[0].texts] == ["_first", "$\\second$"]
    assert not any(t.get_parse_math() for t in figure.findobj(Text) if "$" in t.get_text()[1:8])
    titles = [ax.title.get_window_extent() for ax in figure.axes if ax.get_title()]
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in titles)
    assert all(box.count_overlaps(titles) == 1 for box in titles)


def test_the_sheet_refuses_what_it_cannot_draw(result):
    with pytest.raises(ValueError, match="9 features but 2"):
        swjax.plot.differences(result, feature_names=["a", "b"])
    with pytest.raises(ValueError, match="must come from adaptive_test"):
        swjax.plot.differences(swjax.TwoSampleResult(*result[:5]))


def test_the_verdict_and_its_parts_share_one_level(penguins, result):
    assert result.summary(alpha=0.005).startswith("No difference was found")
    figure = swjax.plot.differences(result, alpha=0.005)
    assert figure.axes[0].get_title().endswith("0 of 9 flagged")
    loose = swjax.adaptive_test(jax.random.key(0), *penguins, num_permutations=99, alpha=0.3)
    assert loose.report.alpha == 0.3


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_constants_sentinels_vectors_and_empty_columns_can_be_shown(key):
    days = np.where(np.arange(60) < 10, "9999-12-31", "2020-01-01")
    x = {"id": np.full(60, 1.7e18), "day": days, "empty": [None] * 60, "e": normal(60, 3)}
    y = x | {"day": days[-1:].repeat(60), "e": x["e"] + [0, 0, 9]}
    result = swjax.feature_tests(key, x, y, num_permutations=99)
    assert all(words in result.summary() for words in ("entry 2: ", "mean 3349-", "no values"))
    swjax.plot.differences(result).canvas.draw()


def shops(seed, levels, gaps=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"v": rng.normal(size=40), "shop": rng.choice(levels, 40)})
    return table.mask(rng.random(table.shape) < gaps)


def test_results_of_one_schema_stack_whatever_their_levels_and_gaps(key):
    results = [
        swjax.feature_tests(key, shops(0, levels), shops(1, levels, gaps), num_permutations=99)
        for levels, gaps in ((["a", "b"], 0), ([*"cdefghijklm", "Zürich"], 0.2))
    ]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *results)
    assert stacked.pvalues.shape == (2, 2)
    assert jax.tree.map(lambda leaf: leaf[1], stacked).summary() == results[1].summary()


def test_the_summary_names_repeats_and_copies_but_not_ties(key):
    def summary(x, y):
        return swjax.adaptive_test(key, x, y, num_permutations=99).summary()

    x, y = normal(2, 100, 3)
    repeated = np.concatenate([y[:90], y[:10]])
    assert "repeat another row exactly: 10 in y." in summary(x, repeated)
    assert "60 rows have an exact copy in another sample" in summary(x, np.r_[y[:70], x[:30]])
    assert "exact" not in summary(x.round(), (y + 1).round())


def test_the_summary_counts_the_rows_that_took_part(key):
    design = swjax.Design(where=(np.arange(40) < 25, np.ones(40, bool)))
    result = swjax.feature_tests(key, *normal(2, 40), design=design, num_permutations=99)
    assert "Rows that counted under the design: 25 of 40 in x" in result.summary()


def test_a_traced_call_gives_the_eager_report_and_pickles_without_its_rows(key):
    x, y = normal(2, 4000, 3).astype(np.float32)
    y[:, 1] = 0.6 * y[:, 0] + 0.8 * y[:, 1]
    design = swjax.Design(strata=(np.arange(4000) % 3,) * 2)
    test = partial(swjax.feature_tests, num_permutations=99)
    eager, traced = test(key, x, y, design=design), jax.jit(test)(key, x, y, design=design)
    assert traced.summary() == eager.summary() == pickle.loads(pickle.dumps(traced)).summary()
    assert len(pickle.dumps(traced)) < x.nbytes / 4


@pytest.mark.slow
def test_one_test_of_a_batch_names_its_relation_as_an_eager_call_does(key):
    x, y = normal(2, 2, 200, 4).astype(np.float32)
    for rows in x, y:
        rows[..., 3] = 0.1 * rows[..., 3] + rows[..., :3].sum(axis=-1)
    y[1, :40, 3] = y[1, 39::-1, 3]
    test = partial(swjax.adaptive_test, key, num_permutations=99)
    second = jax.tree.map(lambda leaf: leaf[1], jax.jit(jax.vmap(test))(x, y))
    line = second.summary().splitlines()[1]
    assert "given the other columns" in line and line == test(x[1], y[1]).summary().splitlines()[1]


def test_a_lone_column_has_the_tests_own_pvalue(key):
    x, y = normal(2, 150)
    y[:60] = y[:60].round(1)
    result = swjax.adaptive_test(key, x, y, num_permutations=99)
    assert result.feature_pvalues.tolist() == [result.pvalue] and result.reject


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        (np.array([0.1, 2.0], np.float32), ["0.1", "2"]),
        (pd.to_datetime(["2021-03-01", "2021-04-01"]), ["2021-03-01", "2021-04-01"]),
        (pd.period_range("2021-03", periods=2, freq="M"), ["2021-03", "2021-04"]),
        (
            pd.date_range("2021", periods=2, tz="Asia/Tokyo"),
            ["2021-01-01 00:00:00+09:00", "2021-01-02 00:00:00+09:00"],
        ),
        (pd.cut([1, 9], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (pd.array([7, 8], "Int64"), ["7", "8"]),
    ],
)
def test_group_names_print_as_the_user_wrote_them(key, groups, names):
    table = pd.DataFrame({"g": pd.Series(groups).repeat(20).array, "v": normal(40)})
    assert read_groups(key, table, "g", None, None, 100).labels == names
