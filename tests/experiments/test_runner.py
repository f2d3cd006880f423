import json

import pytest
from matplotlib.figure import Figure

from experiments.__main__ import MODULES, main
from experiments.runner import Run


def test_an_interrupted_run_keeps_finished_cells_and_never_mixes_settings(tmp_path):
    computed = []

    def square(key, value):
        if value == 3 and not computed[1:]:
            computed.append("interrupted")
            raise KeyboardInterrupt
        computed.append(value)
        return value**2

    def experiment(values, seed=0):
        run = Run("squares", tmp_path, seed=seed)
        results = [run.cell(square, value=value) for value in values]
        run.finish(Figure())
        return results

    with pytest.raises(KeyboardInterrupt):
        experiment([2, 3])
    assert experiment([2, 3]) == [4, 9]
    assert experiment([2], seed=1) == [4]
    assert computed == [2, "interrupted", 3, 2]
    assert len(json.loads((tmp_path / "squares.json").read_text())["cells"]) == 1


def test_no_name_lists_the_experiments(capsys):
    main([])
    assert set(MODULES) <= set(capsys.readouterr().out.split())


@pytest.mark.slow
@pytest.mark.parametrize("name", MODULES)
def test_each_experiment_runs_at_the_quick_setting(tmp_path, name):
    main([name, "--quick", "--seed=3", f"--out={tmp_path}"])
    numbers = json.loads((tmp_path / f"{name}_quick.json").read_text())
    assert numbers["seed"] == 3
    assert numbers["cells"]
    assert numbers["device"]
    assert "jax" in numbers["versions"]
    assert (tmp_path / f"{name}_quick.png").read_bytes().startswith(b"\x89PNG")
