import os
import subprocess
import sys
from pathlib import Path

import pytest

WORKER = Path(__file__).with_name("sharding_worker.py")


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["every_function", "not every_function"])
def test_on_four_devices(selection):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", str(WORKER), "-k", selection]
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    run = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=1200)
    assert run.returncode == 0, run.stdout
