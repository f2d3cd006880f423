import contextlib
import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.core import devices_worker


@pytest.fixture(scope="module")
def on_one_device():
    return devices_worker.results(None)


def run_workers(*argument_lists):
    with contextlib.ExitStack() as stack:
        workers = []
        for arguments in argument_lists:
            command = [sys.executable, devices_worker.__file__, *map(str, arguments)]
            workers.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(workers[-1].kill)
        outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0] * len(workers)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def assert_same(found, expected):
    assert found["devices"] == 4
    assert found["pvalues"] == expected["pvalues"]
    np.testing.assert_allclose(found["statistics"], expected["statistics"], rtol=1e-5)


@pytest.mark.slow
def test_four_virtual_devices(on_one_device):
    assert_same(*run_workers([4]), on_one_device)


@pytest.mark.slow
def test_two_processes_on_loopback(on_one_device):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for found in run_workers([2, address, 0], [2, address, 1]):
        assert_same(found, on_one_device)
