"""Measure what only a new process shows: a first call's time, and peak memory."""

import multiprocessing
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from experiments.timing import seconds


def in_new_process(function: Callable[[], Any]) -> Any:
    """What a picklable function returns there."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function)


def first_call(function: Callable[[], Any]) -> dict[str, float]:
    """The seconds that a picklable function takes in a new process, and that process's peak."""
    return in_new_process(partial(_measure, function))


def gigabytes(field: str = "VmHWM") -> float:
    """This process's peak memory, or with "VmRSS" its present one."""
    # getrusage would include the parent's peak, which survives the exec. Only Linux has this file.
    status = Path("/proc/self/status")
    found = re.findall(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else ["nan"]
    return float(found[0]) * 1024 / 1e9


def _measure(function: Callable[[], Any]) -> dict[str, float]:
    return {"seconds": seconds(function), "peak GB": gigabytes()}
