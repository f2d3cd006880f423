from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOK = Path(__file__).parents[2] / "experiments/colab.ipynb"


@pytest.mark.slow
def test_the_notebook_is_stored_without_outputs_and_runs():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)

    # swjax is installed already, and a test must not change its environment.
    nbclient.execute(notebook, skip_cells_with_tag="install", timeout=600)
    outputs = [output for cell in code for output in cell.outputs]
    text = "".join(o.get("text", o.get("data", {}).get("text/plain", "")) for o in outputs)
    assert text.count("reject=True") == 3
    assert "SampleSizeResult" in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
