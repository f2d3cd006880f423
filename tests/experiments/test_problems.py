"""The generated problems, their peers, and the fit of the adaptive statistic's weights."""

import jax
import numpy as np
import pandas as pd
import pytest

from experiments.adaptive import table_peers, weights
from experiments.adaptive.fuse import mmd_fuse
from experiments.problems import Problem, generate
from swjax.two_sample.adaptive.mixture import TERMS, labels_of_views
from swjax.two_sample.adaptive.weights import WEIGHTS
from tests.references import normal


@pytest.mark.slow
def test_the_halves_share_no_real_rows_and_a_problem_is_reproducible():
    halves = [[generate(half, number) for number in range(80)] for half in ("design", "held out")]
    real = ("table", "images", "embeddings")
    design, held_out = ({p.name.split("/")[0] for p in own if p.source in real} for own in halves)
    assert len(held_out) > 10 and not design & held_out
    np.testing.assert_array_equal(generate("held out", 5).y, halves[1][5].y)


def test_the_table_has_a_row_for_each_view():
    assert list(WEIGHTS) == labels_of_views()
    assert {len(row) for row in WEIGHTS.values()} == {len(TERMS)}


def test_the_fit_favours_the_view_that_sees_the_change():
    scores = normal(300, 2, 200)
    scores[:, 0, 0] += 2.5
    context = np.broadcast_to(np.eye(len(TERMS))[0], (300, 2, len(TERMS)))
    table = weights.fit(weights.Measured(np.exp(0.45 * scores**2), context, np.ones((300, 2))))
    assert table[0, 0] > table[1, 0] + 2


@pytest.mark.slow
def test_the_fits_padding_changes_no_evidence(key, monkeypatch):
    problem = Problem("law", "", "", *normal(2, 30, 7) @ normal(7, 7, seed=1))
    tight = weights.measure(key, problem)
    monkeypatch.setattr(weights, "_CAPACITIES", (416,))
    monkeypatch.setattr(weights, "_WIDTHS", (96,))
    loose = weights.measure(key, problem)
    np.testing.assert_allclose(loose.context, tight.context, atol=1e-2)
    assert abs(np.log((loose.evidence + 0.01) / (tight.evidence + 0.01))).mean(axis=1).max() < 0.02


@pytest.mark.slow
def test_the_two_forms_of_mmd_fuse_agree(key, monkeypatch):
    monkeypatch.setattr(table_peers, "_PERMUTATIONS", 9999)
    rows = normal(70, 3) + 0.3 * (np.arange(70) < 30)[:, None]
    rows /= rows.std(axis=0)
    found = table_peers.fuse(np.random.default_rng(0), pd.DataFrame(rows), np.arange(70) < 30)
    assert found == pytest.approx(float(mmd_fuse(key, rows[:30], rows[30:]).pvalue), abs=0.04)


@pytest.mark.parametrize("test", table_peers.PEERS)
def test_each_peer_finds_a_changed_category_and_passes_equal_tables(test):
    x = pd.DataFrame({"a": normal(100), "b": pd.Categorical([0, 1] * 50)}).mask(normal(100, 2) > 2)
    problems = (x, x.assign(b=pd.Categorical([1] * 100)), None), (x, x, None)
    assert table_peers.rejections(jax.random.key(0), test, problems) == [1, 0]
