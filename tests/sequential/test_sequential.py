"""The sequential test as users call it. Each new shape compiles for seconds, so all are slow."""

import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import swjax
from experiments.sequential.level import level
from swjax import SequentialState
from swjax.sequential.storage import VERSION
from tests.references import compilations, normal
from tests.sequential.days import visitors

pytestmark = pytest.mark.slow
init, update = swjax.sequential_test()
KEY, SAVED = jax.random.key(0), Path(__file__).with_name("saved")
REFERENCE, X, Y = normal(3, 200, 4)


@cache
def start():
    return init(KEY, REFERENCE)


@cache
def table_start():
    return init(KEY, visitors(0, 200))


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(np.testing.assert_array_equal, first, second)


def assert_close(first, second):
    assert (first.n, first.m, first.looks) == (second.n, second.m, second.looks)
    assert np.log(first.evalue) == pytest.approx(np.log(second.evalue), abs=0.01, rel=0.01)


def test_the_level_holds_over_a_thousand_looks():
    for rates in level(KEY, "1 + 9 rows, d = 4, drifting", looks=1000, trials=20).values():
        # At the level itself, more would reject with a chance of under 0.003.
        assert rates["0.05"] <= 4 / 20
        assert rates["0.2"] <= 9 / 20


def test_the_evalue_has_a_mean_of_at_most_one_over_the_splits_of_a_batch():
    rows = np.exp(2 * normal(9, 4))
    splits = [np.isin(range(9), [i, j]) for i in range(9) for j in range(i)]
    evalues = [update(start(), rows[own], rows[~own]).evalue for own in splits]
    assert 0.5 < np.mean(evalues) <= 1


@pytest.mark.parametrize(
    ("change", "flagged", "words"),
    [
        (lambda y: y + np.eye(4)[1] / 2, [1], "higher"),
        (lambda y: y * [1, 1, 0.5, 1], [2], "less spread"),
        (lambda y: np.r_[y[:20].round(1), y[20:]], [], "how often feature"),
        (lambda y: np.r_[y[:6] * [0, 1, 1, 1] + np.eye(4)[0] / 7, y[6:]], [], "feature 0 repeats"),
        (lambda y: np.c_[y[:, :3], y[:, 2:] @ [0.6, 0.8]], [], "feature 2 and feature 3"),
    ],
)
def test_it_finds_a_change_and_says_what(change, flagged, words):
    state = start()
    for x, y in normal(8, 2, 60, 4, seed=1):
        state = update(state, x, change(y))
    assert state.reject
    assert np.flatnonzero(state.feature_pvalues <= 0.05).tolist() == flagged
    assert words in state.summary()
    assert min(state.view_pvalues.values()) >= state.pvalue


def test_a_rejection_stands_when_the_evidence_falls():
    first = update(start(), X, Y + 0.5)
    second = update(first, normal(200, 4, seed=1) + 0.5, normal(200, 4, seed=2))
    assert second.evalue < 20 < first.evalue
    assert second.reject
    assert second.pvalue == first.pvalue == pytest.approx(1 / float(first.evalue))
    line, threshold, stop = swjax.plot.evidence(second).lines
    np.testing.assert_allclose(
        line.get_xydata().T, [[0, 400, 800], [1, first.evalue, second.evalue]]
    )
    assert (threshold.get_ydata()[0], stop.get_xdata()[0]) == (20, 400)


def test_any_sizes_share_two_programs_and_leave_the_state_its_size():
    state = update(update(start(), X[:1], Y[:1]), X, Y)
    with compilations() as found:
        for n, m in (3, 50), (64, 64), (700, 2), (1500, 1700):
            state = update(state, normal(n, 4, seed=n), normal(m, 4, seed=m + 1))
    assert found == []
    assert (state.looks, state.n, state.m) == (6, 2468, 2017)
    assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, start())


def test_the_order_of_rows_and_of_the_samples_changes_nothing():
    x, y = X[:70], 1.3 * Y
    assert_close(update(start(), x, y), update(start(), x[np.argsort(x[:, 0])], y[::-1]))
    swapped = update(start(), y, x)
    assert swapped.evalue == pytest.approx(float(update(start(), x, y).evalue), rel=1e-3)


def test_jit_scan_and_vmap_agree_with_plain_calls_on_masked_batches():
    sizes = np.array([[20, 20], [3, 17], [0, 9], [20, 5]])
    masks = np.arange(20) < sizes[..., None]
    rows = np.where(masks[..., None], normal(2, 4, 2, 20, 4, seed=2) * [[[1]], [[1.5]]], np.nan)

    def look(state, batch):
        return update(state, *batch[0], where=tuple(batch[1])), None

    def whole(rows):
        return jax.lax.scan(look, start(), (rows, masks))[0]

    found = jax.jit(jax.vmap(whole))(rows)
    for trial, batches in enumerate(rows):
        state = start()
        for (x, y), (n, m) in zip(batches, sizes, strict=True):
            state = update(state, x[:n], y[:m])
        assert (state.looks, state.n, state.m) == (3, 43, 42)
        assert_close(jax.tree.map(lambda leaf, k=trial: leaf[k], found), state)
    with pytest.raises(ValueError, match="batch of tests"):
        found.summary()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e12)])
def test_units_and_offsets_change_nothing(scale, offset):
    reference, x, y = (scale * own + offset for own in (REFERENCE, X, Y + 0.6 * np.eye(4)[0]))
    found = update(init(KEY, reference), x, y)
    expected = update(start(), X, Y + 0.6 * np.eye(4)[0])
    np.testing.assert_allclose(found.feature_pvalues, expected.feature_pvalues, rtol=0.05)


def test_values_beyond_the_reference_and_in_its_constant_columns_count():
    state = init(KEY, REFERENCE * [1, 1, 1, 0])
    assert update(state, X * [1, 1, 1, 0], np.c_[Y[:, :3], Y[:, 3] > 1]).feature_pvalues[3] < 0.05
    assert update(start(), X + 10, Y + 10 + 10 * np.eye(4)[0]).reject


def test_how_a_tied_column_is_stored_is_no_difference():
    state = init(KEY, np.full((200, 4), 0.1) * [1, 2, 3, 4] + (REFERENCE > [0, 1, 9, 9]))
    rows = np.full((20_000, 4), 0.1) * [1, 2, 3, 4]
    assert update(state, rows.astype(np.float32), rows[:5000]).evalue <= 1.001


def test_wide_integers_beside_floats_are_no_difference():
    rows = 1_700_000_000 + np.random.default_rng(0).integers(
        86_400, size=(3, 200, 4), dtype=np.int32
    )
    assert not jax.jit(update)(init(KEY, rows[0]), rows[1], rows[2].astype(float)).reject
    reference, x, y = rows.astype(np.int64) + 1_700_000_000_000_000_000
    assert not update(init(KEY, reference), x, y.astype(float)).reject


def test_the_summary_names_only_what_still_shows_around_the_reference():
    def first_row(state):
        return next(line for line in state.summary().splitlines() if line.startswith("feature 0"))

    assert "higher" in first_row(update(start(), X + 3, Y + 3 + np.eye(4)[0]))
    first = update(start(), X, Y + np.eye(4)[0])
    assert "faded" in first_row(update(first, *normal(2, 20_000, 4, seed=1)))


def test_the_references_own_rows_raise_no_alarm():
    x, y, more = normal(3, 120, 48)
    state = init(KEY, x)
    reused = update(state, x, y)
    assert (reused.reject, reused.overlaps, update(state, more, y).overlaps) == (False, 1, 0)
    assert "reference's own rows" in reused.summary()
    assert update(state, x.round(6).astype(np.float32), normal(5000, 48, seed=1)).overlaps == 1
    assert update(state, x, y + np.eye(48)[0]).reject


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (X[:, :3], {}, "same number of features"),
        (np.where(X > 2.5, np.nan, X), {}, "x has a missing"),
        (np.where(X > 2.5, np.inf, X), {}, "infinite"),
        (X, {"where": X[:, 0] > 0}, "where must be a pair"),
        (X, {"where": (np.arange(200), None)}, "true or false"),
    ],
)
def test_a_bad_batch_is_refused(x, options, cause):
    with pytest.raises(ValueError, match=cause):
        update(start(), x, Y[:, : x.shape[1]], **options)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="alpha must be"):
        swjax.sequential_test(1.5)
    with pytest.raises(ValueError, match=r"began at alpha=0\.05"):
        swjax.sequential_test(0.01).update(start(), X, Y)
    with pytest.raises(ValueError, match="at least 10"):
        init(KEY, X[:9])
    with pytest.raises(ValueError, match="limit of 4,096"):
        init(KEY, np.zeros((10, 4097)))
    with pytest.raises(ValueError, match="from_arrays"):
        update(start().to_arrays(), X, Y)


def test_a_traced_nan_spoils_only_the_new_state():
    step, good = jax.jit(update), update(start(), X, Y + 1)
    spoilt = step(good, jnp.asarray(X).at[3, 1].set(np.nan), Y)
    for state in spoilt, step(spoilt, X, Y):
        assert np.isnan([state.pvalue, state.evalue, *state.feature_pvalues]).all()
        assert not state.reject
    with pytest.raises(ValueError, match="NaN"):
        spoilt.summary()
    assert step(good, X, Y).reject


def test_tables_match_by_name_in_any_library():
    x, y = visitors(1, 300), visitors(2, 200, buying=0.5)
    state = update(table_start(), x, y)
    other = update(table_start(), pl.from_pandas(x[x.columns[::-1]]), y.drop(columns="id"))
    assert_close(state, other)
    assert dict(zip(state.feature_names, state.feature_pvalues <= 0.05, strict=True)) == {
        "revenue": True, "country": False, "age": False, "joined": False,
    }  # fmt: skip
    (row,) = (line for line in state.summary().splitlines() if line.startswith("revenue"))
    assert [float(cell) for cell in row.split()[-2:]] == pytest.approx(
        [x.revenue.mean(), y.revenue.mean()], rel=0.01
    )
    with pytest.raises(ValueError, match=r"only the batch has \['city'"):
        update(state, x.assign(city="A"), y.assign(city="A"))
    with pytest.raises(
        ValueError, match="row 0, column 'revenue', in which the reference had none"
    ):
        update(state, x, y.assign(revenue=y.revenue.shift()))
    assert update(state, x[:0], y) is state


def test_levels_that_the_reference_lacked_are_tested():
    x, y = visitors(1, 400, abroad=0.2), visitors(2, 400, abroad=0.2)
    assert not update(table_start(), x, y).reject
    gaps = y.assign(country=y.country.mask(y.index < 60))
    for other, words in (
        (y.replace("BR", "JP"), "other ones"),
        (gaps, "missing"),
        (visitors(3, 400), "less common"),
    ):
        state = update(table_start(), x, other)
        assert np.flatnonzero(state.feature_pvalues <= 0.05).tolist() == [1]
        assert words in state.summary().splitlines()[5]


def test_codes_are_one_level_as_text_and_as_integers():
    codes = np.char.zfill(np.random.default_rng(0).integers(40, size=(3, 200)).astype(str), 5)
    reference, x, y = (visitors(seed, 200).assign(country=own) for seed, own in enumerate(codes))
    test = swjax.sequential_test(kinds={"country": "category"})
    state = test.init(KEY, reference)
    assert_close(update(state, x, y.astype({"country": int})), update(state, x, y))
    with pytest.raises(ValueError, match="kinds are fixed by init"):
        test.update(table_start(), x, y)


def test_names_stay_text():
    reference, x, y = (
        pd.DataFrame(own, columns=["<b>", "{0}", 3, "a\nb"]) for own in (REFERENCE, X, Y)
    )
    summary = update(init(KEY, reference), x, y[y.columns[::-1]] + np.eye(4)[2]).summary()
    assert "&lt;b&gt;" in summary._repr_html_()
    assert summary.splitlines()[5].startswith("{0}")


RESUME = """
import sys, numpy as np, swjax
from days import visitors
state = swjax.SequentialState.from_arrays(np.load(sys.argv[1]))
state = swjax.sequential_test().update(state, visitors(3, 90), visitors(4, 70, abroad=0.1))
np.savez(sys.argv[1], **state.to_arrays())
"""


def test_resuming_in_a_new_process_changes_nothing(tmp_path):
    state, path = update(table_start(), visitors(1, 80), visitors(2, 80)), tmp_path / "state.npz"
    np.savez(path, allow_pickle=False, **state.to_arrays())
    subprocess.run([sys.executable, "-c", RESUME, path], check=True, cwd=SAVED.parent)
    expected = update(state, visitors(3, 90), visitors(4, 70, abroad=0.1))
    assert_same(SequentialState.from_arrays(np.load(path)), expected)
    assert_same(pickle.loads(pickle.dumps(expected)), expected)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_state_of_every_format_opens_whole_and_goes_on(version):
    """Each file has the state after one batch, and its own release's e-value after a second."""
    arrays = dict(np.load(SAVED / f"format{version}.npz"))
    expected, state = arrays.pop("next evalue"), SequentialState.from_arrays(arrays)
    if version == VERSION:
        assert_same(state.to_arrays(), arrays)
    assert (state.n, state.m, state.alpha) == (80, 60, 0.01)
    assert state.feature_names == ("revenue", "country", "age", "joined")
    batch = visitors(3, 150), visitors(4, 170, buying=0.45, abroad=0.1)
    state = swjax.sequential_test(0.01).update(state, *batch)
    assert state.evalue == pytest.approx(expected, rel=0.01)
    assert "after 2 batches, with 230 rows of x and 230 of y" in state.summary()


def test_a_damaged_or_later_state_is_refused():
    arrays = start().to_arrays()
    with pytest.raises(ValueError, match="Upgrade swjax"):
        SequentialState.from_arrays(arrays | {"version": np.array(VERSION + 1)})
    del arrays["fitted.bets.stakes"]
    with pytest.raises(ValueError, match=r"lacks 'fitted\.bets\.stakes'"):
        SequentialState.from_arrays(arrays)
