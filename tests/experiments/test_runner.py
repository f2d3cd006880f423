import json
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from experiments import runner
from experiments.__main__ import MODULES, main
from experiments.runner import Run, source_digest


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


@pytest.mark.parametrize("edited", ["swjax/smooth/line.py", "experiments/paper/rate.py"])
def test_saved_cells_outlive_a_move_of_the_code_but_not_an_edit(tmp_path, monkeypatch, edited):
    root, answers = Path(__file__).parents[2], iter(["old", "new"])
    copies = [shutil.copytree(root / name, tmp_path / name) for name in ("swjax", "experiments")]

    def answer():
        return Run("answers", tmp_path).cell(lambda key: next(answers))

    assert answer() == "old"
    monkeypatch.setattr(runner, "SOURCE", source_digest(*copies))
    assert answer() == "old"
    with (tmp_path / edited).open("a") as file:
        file.write("EDITED = True\n")
    monkeypatch.setattr(runner, "SOURCE", source_digest(*copies))
    assert answer() == "new"


def test_no_name_lists_the_experiments(capsys):
    main([])
    assert set(MODULES) <= set(capsys.readouterr().out.split())


# The training loop runs on four devices, in tests/core/sharding_worker.py.
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODULES if name != "training"])
def test_each_experiment_runs_at_the_quick_setting(tmp_path, name):
    main([name, "--quick", "--seed=3", f"--out={tmp_path}"])
    numbers = json.loads((tmp_path / f"{name}_quick.json").read_text())
    assert numbers["seed"] == 3
    assert numbers["cells"]
    assert numbers["device"]
    assert "jax" in numbers["versions"]
    assert (tmp_path / f"{name}_quick.png").read_bytes().startswith(b"\x89PNG")
