"""Betting on the witness of a Gaussian MMD, after Shekhar and Ramdas (2023), in NumPy.

The kernel is approximated by random features, on standardised columns and at the reference's
median distance. Each pair's payoff is scaled by the past ones' size, and the bets are online Newton
steps. Rows of the larger sample that have no partner go unused.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.spatial.distance import pdist

from experiments.adaptive.table_peers import as_numbers
from experiments.sequential.streams import ALPHA, Stream

_FEATURES, _STEP = 1024, 2 / (2 - np.log(3))


def rows_to_stop(rng: Generator, stream: Stream) -> float:
    """The rows that have arrived by the end of the batch in which it rejects, or infinity."""
    pairs = min(len(stream.x), len(stream.y))
    samples = [pd.DataFrame(own) for own in (stream.reference, stream.x[:pairs], stream.y[:pairs])]
    kinds = {
        c: "category" if kind == "category" else float for c, kind in samples[0].dtypes.items()
    }
    rows = np.split(as_numbers(pd.concat(samples).astype(kinds)), [-2 * pairs, -pairs])
    (stops,) = np.nonzero(log_wealth(rng, *rows) >= -np.log(ALPHA))
    share = (stops[0] + 1) / pairs if len(stops) else np.inf
    return stream.batch * np.ceil(share * stream.size / stream.batch)


def log_wealth(rng: Generator, reference: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """After each pair of a row of x and one of y."""
    scales = np.where(reference.std(axis=0) > 0, reference.std(axis=0), 1)
    distances = pdist(reference / scales)
    waves = rng.normal(size=(len(scales), _FEATURES)) / scales[:, None]
    waves /= np.median(distances[distances > 0])
    phases = rng.uniform(0, 2 * np.pi, _FEATURES)
    steps = np.cos(np.float32(x @ waves + phases)) - np.cos(np.float32(y @ waves + phases))
    witness = steps.cumsum(axis=0) - steps
    gaps = np.vecdot(witness, steps) / (np.linalg.norm(witness, axis=1) + 1e-9)
    usual = np.sqrt(np.cumsum(gaps**2) / np.arange(1, len(x) + 1))

    gains, bet, curvature = [], 0.0, 1.0
    for payoff in np.tanh(gaps / (2 * usual + 1e-9)).tolist():
        gains.append(bet * payoff)
        slope = payoff / (1 + bet * payoff)
        curvature += slope**2
        bet = min(max(bet + _STEP * slope / curvature, 0), 0.5)
    return np.log1p(gains).cumsum()
