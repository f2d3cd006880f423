import numpy as np
import pytest
from matplotlib.figure import Figure

import swjax

RESULT = swjax.TwoSampleResult(7.0, 0.01, True, 5.0, np.linspace(0, 6, 99))
RATES = [swjax.RateResult(r, r - 0.1, r + 0.1, np.zeros(1)) for r in (0.8, 0.2)]


def test_null_distribution_shows_every_split_and_both_lines():
    ax = Figure().subplots()
    assert swjax.plot.null_distribution(RESULT, ax) is ax
    assert sum(bar.get_height() for bar in ax.patches) == 99
    assert [line.get_xdata()[0] for line in ax.lines] == [5, 7]


@pytest.mark.parametrize(
    ("null", "cause"), [(np.zeros((2, 9)), "batch"), (np.full(9, np.nan), "NaN")]
)
def test_null_distribution_refusals(null, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.plot.null_distribution(RESULT._replace(null_distribution=null))


@pytest.mark.parametrize("label", ["$\\oops$ to $5", "_private"])
def test_power_curve_sorts_by_size_and_keeps_labels_plain(label):
    ax = swjax.plot.power_curve([50, 10], RATES, label=label)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[10, 0.2], [50, 0.8]])
    np.testing.assert_allclose(ax.collections[0].get_segments()[0], [[10, 0.1], [10, 0.3]])
    assert ax.get_legend().get_texts()[0].get_text().endswith(label)


def test_the_null_stays_visible_under_a_strong_effect_and_after_a_stop():
    null = np.r_[RESULT.null_distribution, np.nan]
    ax = swjax.plot.null_distribution(RESULT._replace(statistic=1e4, null_distribution=null))
    assert ax.get_xlim()[1] < 7
    assert "far right at 1e+04" in ax.get_legend().get_texts()[-1].get_text()
