import numpy as np
import pandas as pd
import pytest

import swjax

NAMES = ["cost $\\bad$", "$5 to $6", "a_b^c"]
RESULT = swjax.AdaptiveResult(
    *(9.0, 0.001, True, 3.0, np.zeros(99)),
    view_pvalues={"spread": 0.9, "$mine$": 0.002},
    feature_pvalues=np.array([0.001, 0.001, 1.0]),
    feature_scores=np.array([5.0, 9.0, 0.0]),
    slice_view=1,
    **dict.fromkeys(["x_scores", "y_scores", "x_slice", "y_slice"], np.linspace(0, 1, 9)),
)


@pytest.mark.parametrize(
    ("result", "given"),
    [
        (RESULT, NAMES),
        (RESULT, pd.DataFrame(columns=NAMES)),
        (RESULT, pd.Index(NAMES)),
        (RESULT._replace(feature_names=tuple(NAMES)), None),
    ],
)
def test_names_are_plain_text_in_order_of_evidence(result, given):
    figure = swjax.plot.differences(result, feature_names=given)
    figure.canvas.draw()
    views, features = (ax.get_yticklabels() for ax in figure.axes[:2])
    assert [text.get_text() for text in views] == ["$mine$", "spread"]
    assert [text.get_text() for text in features] == [NAMES[1], NAMES[0], NAMES[2]]
    assert not any(text.get_parse_math() for text in views + features)
    assert figure.axes[1].get_title() == "Features: 2 of 3 flagged"


def test_the_wrong_number_of_names_is_refused():
    with pytest.raises(ValueError, match="3 features but 2"):
        swjax.plot.differences(RESULT, feature_names=NAMES[:2])
