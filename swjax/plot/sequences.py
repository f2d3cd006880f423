"""A sequential test's evidence over time."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from swjax.sequential.state import read_state


def evidence(state: Any, ax: Axes | None = None) -> Axes:
    """Draw the e-value at each look, against the threshold of 1 / alpha.

    Past 64 looks, each point is the highest of a stretch of up to 3% of the looks by then.

    Args:
        state: What ``sequential_test``'s ``update`` returned.
        ax: Where to draw; a new figure by default.
    """
    state = read_state(state)
    evalues, counts, first = state.history
    used = (counts[:, 0] > 0) & (counts[:, 0] < state.looks)
    rows = np.r_[0, counts[used, 1:].sum(axis=1), int(state.n) + int(state.m)]
    ax = ax or plt.subplots(layout="constrained")[1]
    marker = "o" if len(rows) <= 40 else None
    ax.plot(rows, np.r_[1, evalues[used], state.evalue], marker=marker, ms=4, label="evidence")
    threshold = f"threshold for α = {state.alpha:g}"
    ax.axhline(1 / state.alpha, color="0.2", linestyle="--", label=threshold)
    if first[0]:
        ax.axvline(first[1:].sum(), color="C3", label=f"first rejection, at batch {first[0]:,}")
    ax.set(xlabel="rows so far, in both samples", ylabel="e-value", yscale="log")
    ax.legend()
    return ax
