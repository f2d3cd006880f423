"""Set up an environment beside this file, then run a task in it. Needs Python 3.11+ and pip."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent


class Environment(NamedTuple):
    """A virtual environment with the project, one of its extras, and further packages."""

    folder: str
    extra: str = ""
    packages: tuple[str, ...] = ()
    lowest_python: tuple[int, int] = (3, 11)


EXPERIMENTS = Environment(".venv", "experiments")
PEERS = Environment(".venv", "peers")
DEV = Environment(".venv", "dev")
LOWEST = Environment(
    ".venv-lowest",
    packages=("pytest", "pandas", "jax==0.7.2", "numpy==2.1.3", "narwhals==2.0.1", "optax==0.2.6"),
)
NEWEST = Environment(".venv-newest", packages=("pytest", "pandas"), lowest_python=(3, 12))

PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4"]
# tests/conftest.py imports packages that the two small environments lack.
VERSION_TESTS = ["pytest", "--noconftest", "tests/test_versions.py"]

# The modules that each task runs, and where.
TASKS = {
    "example": [(EXPERIMENTS, ["experiments.example"])],
    "experiments": [(PEERS, ["experiments"])],
    "weights": [(DEV, ["experiments.adaptive.weights"])],
    "test": [
        (DEV, [*PYTEST, "--dist=loadfile", "-m", "not slow", "--ignore=tests/test_versions.py"])
    ],
    "slow": [(DEV, [*PYTEST, "-m", "slow"])],
    "versions": [(LOWEST, VERSION_TESTS), (NEWEST, VERSION_TESTS)],
    "lint": [(DEV, ["ruff", "check"]), (DEV, ["ruff", "format", "--check"]), (DEV, ["mypy"])],
}


def install(environment: Environment) -> Path:
    """Return the environment's Python, after installing whatever is not yet as it is listed."""
    folder = ROOT / environment.folder
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    project = f".[{environment.extra}]" if environment.extra else "."
    wanted = (ROOT / "pyproject.toml").read_bytes() + " ".join(environment.packages).encode()
    stamp = folder / f"installed-{environment.extra or 'swjax'}"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return python
    print(f"Installing swjax{project[1:]} in {folder}", flush=True)
    if not python.exists():
        create(folder, environment.lowest_python)
    pip = [sys.executable, "-m", "pip", "--python", str(python)]
    run([*pip, "install", "--quiet", "--editable", project, *environment.packages])
    stamp.write_bytes(wanted)
    return python


def create(folder: Path, lowest_python: tuple[int, int]) -> None:
    """Make a virtual environment with this Python, or with a later one if this is too old."""
    venv = ["-m", "venv", "--without-pip", str(folder)]
    if sys.version_info >= lowest_python:
        run([sys.executable, *venv])
    else:
        version = ".".join(map(str, lowest_python))
        # Under pyenv, a version's command works only while that version is selected.
        run([f"python{version}", *venv], PYENV_VERSION=version)


def run(command: list[str], **variables: str) -> None:
    try:
        status = subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode
    except FileNotFoundError:
        sys.exit(f"This task needs {command[0]}, which is not installed.")
    if status:
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the task")
    options = parser.parse_args()
    if sys.hexversion < 0x030B0000:
        parser.error("swjax needs Python 3.11 or later")
    for environment, module in TASKS[options.task]:
        run([str(install(environment)), "-m", *module, *options.arguments])


if __name__ == "__main__":
    main()
