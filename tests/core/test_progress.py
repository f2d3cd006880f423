from unittest import mock

import pytest
import tqdm.notebook

from swjax.core import progress


@pytest.fixture
def notebook(monkeypatch):
    """The widgets that tqdm's notebook bar makes, and a clock to set."""
    made, clock = [], mock.Mock(return_value=0)

    def widgets(*arguments):
        made.append(mock.MagicMock(children=[mock.MagicMock(bar_style="") for _ in range(3)]))
        return made[-1]

    monkeypatch.setattr(tqdm.notebook.tqdm, "status_printer", staticmethod(widgets))
    monkeypatch.setattr(tqdm.notebook, "display", mock.Mock(), raising=False)
    monkeypatch.setattr(progress, "tqdm", tqdm.notebook.tqdm)
    monkeypatch.setattr(progress, "monotonic", clock)
    return made, clock


def test_quick_runs_make_no_widgets(notebook):
    for _ in range(100):
        with progress.progress_bar(1000, "split") as bar:
            bar.update(96)
    assert notebook[0] == []


def test_a_long_run_that_stops_early_closes_its_bar(notebook):
    made, clock = notebook
    with progress.progress_bar(1000, "split") as bar:
        bar.update(96)
        clock.return_value = 3
        bar.update(96)
        bar.update(96)
    (container,) = made
    assert container.children[1].bar_style != "danger"
    container.close.assert_called()
