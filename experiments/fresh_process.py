"""Measure what only a new process shows: a first call's time, and peak memory."""

import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from experiments.timing import seconds


def first_call(function: Callable[[], Any]) -> dict[str, float]:
    """The seconds that a picklable function takes in a new process, and that process's peak."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (function,))


def _measure(function: Callable[[], Any]) -> dict[str, float]:
    elapsed = seconds(function)
    # getrusage would include the parent's peak, which survives the exec. Only Linux has this file.
    status = Path("/proc/self/status")
    peak = re.findall(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else ["nan"]
    return {"seconds": elapsed, "peak GB": float(peak[0]) * 1024 / 1e9}
