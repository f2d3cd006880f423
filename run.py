"""Set up `.venv` beside this file, then run a task in it. Needs only Python 3.11+ and pip."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each task's extra in pyproject.toml, and the modules that it runs.
TASKS = {
    "example": ("experiments", [["experiments.example"]]),
    "experiments": ("experiments", [["experiments"]]),
    "test": ("dev", [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]]),
    "lint": ("dev", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
}


def install(extra: str) -> None:
    """Install the project with an extra, unless that was done for this pyproject.toml."""
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing swjax[{extra}] in {ENVIRONMENT}", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, symlinks=os.name != "nt")
    pip = [sys.executable, "-m", "pip", "--python", str(PYTHON)]
    run([*pip, "install", "--quiet", "--editable", f".[{extra}]"])
    stamp.write_bytes(wanted)


def run(command: list[str]) -> None:
    status = subprocess.run(command, cwd=ROOT).returncode
    if status:
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the task")
    options = parser.parse_args()
    if sys.hexversion < 0x030B0000:
        parser.error("swjax needs Python 3.11 or later")
    extra, modules = TASKS[options.task]
    install(extra)
    for module in modules:
        run([str(PYTHON), "-m", *module, *options.arguments])


if __name__ == "__main__":
    main()
