"""A first and a warm call at d = 20, in new processes, beside release 0.2.0 from git's history."""

import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import jax
import numpy as np

from experiments.benchmarks.probe import CALLS
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run

ROOT, RELEASE = Path(__file__).parents[2], "f5bb83a"


def probe(source: Path | str, *arguments: object) -> dict[str, float]:
    command = [sys.executable, str(Path(__file__).with_name("probe.py")), *map(str, arguments)]
    return json.loads(
        subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)})
    )


def times(key: jax.Array, test: str, rounds: int, release: str | None) -> dict:
    """Median seconds, and median ratios to the release, which takes turns with this checkout."""
    with tempfile.TemporaryDirectory() as folder:
        if release:
            archive = subprocess.check_output(
                ["git", "archive", "--format=zip", release, "swjax"], cwd=ROOT
            )
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        sources: list[Path | str] = [ROOT, folder] if release else [ROOT]
        turns = [[probe(source, test) for source in sources] for _ in range(rounds)]
    found = {}
    for call in "first", "warm":
        found[f"{call} call, seconds"] = np.median([turn[0][call] for turn in turns])
        if release:
            found[f"{call} call over 0.2.0's"] = np.median(
                [now[call] / then[call] for now, then in turns]
            )
    return found


def main(run: Run) -> None:
    rounds = dict.fromkeys(CALLS, 3) | {"power at three sizes": 1, "jit of its p-value alone": 1}
    rounds, release = run.choose((rounds, RELEASE), quick=({"mmd_test": 1}, ""))
    found = {
        f"{test}: {name}": value
        for test, count in rounds.items()
        for name, value in run.cell(times, test=test, rounds=count, release=release).items()
    }
    run.finish(draw_figures(found), found)
