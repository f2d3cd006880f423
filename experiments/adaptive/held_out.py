"""Ten alternatives that were written before the views were tuned, and played no part in it."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from experiments.adaptive.joint import gaussians
from experiments.adaptive.tables import Samples, arrays, draw, table


def loose_mass(rng: Generator, n: int, m: int) -> Samples:
    """Penguins, in which y's body masses belong to other birds."""
    x, y, others = draw(rng, "penguins", n, m, m)
    return arrays(x, y.assign(body_mass_g=others.body_mass_g))


def blurred(rng: Generator, n: int, m: int) -> Samples:
    """Old Faithful's eruption times, with noise of sd 0.1 in x and 0.4 in y."""
    x, y = (rows[["eruptions"]].to_numpy() for rows in draw(rng, "faithful", n, m))
    return x + rng.normal(0, 0.1, x.shape), y + rng.normal(0, 0.4, y.shape)


def celsius(rng: Generator, n: int, m: int) -> Samples:
    """Hourly weather, in which 3% of y's dew points are in Celsius."""
    x, y = draw(rng, "weather", n, m)
    return arrays(x, y.assign(dewp=y.dewp.mask(rng.random(m) < 0.03, (y.dewp - 32) / 1.8)))


def slow_airline(rng: Generator, n: int, m: int) -> Samples:
    """Flights, in which one airline's take two minutes longer in y."""
    x, y = draw(rng, "flights", n, m)
    return arrays(x, y.assign(air_time=y.air_time + 2 * y.united))


def swapped(rng: Generator, n: int, m: int) -> Samples:
    """An election survey, in which 15% of y's rows have two answers swapped."""
    x, y = draw(rng, "anes96", n, m)
    swap = rng.random(m) < 0.15
    y.loc[swap, ["selfLR", "ClinLR"]] = y.loc[swap, ["ClinLR", "selfLR"]].to_numpy()
    return arrays(x, y)


def capped(rng: Generator, n: int, m: int) -> Samples:
    """Texas housing, with y's inventory capped at its 97th percentile."""
    x, y = draw(rng, "txhousing", n, m)
    cap = table("txhousing").inventory.quantile(0.97)
    return arrays(x, y.assign(inventory=y.inventory.clip(upper=cap)))


def genes(rng: Generator, n: int, m: int) -> Samples:
    """1,000 lognormal features in correlated blocks of 20; one in 25 rises by 0.6 sd."""
    own, shared = gaussians(rng, n, m, 1000), gaussians(rng, n, m, 50)
    x, y = (0.8 * a + 0.6 * b.repeat(20, axis=1) for a, b in zip(own, shared, strict=True))
    y[:, ::25] += 0.6
    return np.exp(x), np.exp(y)


def drift(rng: Generator, n: int, m: int) -> Samples:
    """AR(0.5) paths of 200 steps, all 0.09 higher in y."""
    x, y = (lfilter([0.75**0.5], [1, -0.5], noise) for noise in gaussians(rng, n, m, 200))
    return x, y + 0.09


def phase(rng: Generator, n: int, m: int) -> Samples:
    """One of 12 features is a noisy sine of another, with a phase of 0.5 in y."""
    x, y = gaussians(rng, n, m, 12)
    for rows, shift in (x, 0), (y, 0.5):
        rows[:, 9] = np.sin(3 * rows[:, 4] + shift) + 0.5 * rows[:, 9]
    return x, y


def lost_mode(rng: Generator, n: int, m: int) -> Samples:
    """20 unit Gaussians in 16-D, with centres N(0, 4), of which y lacks one."""
    centres = np.random.default_rng(1).normal(0, 2, (20, 16))
    x, y = gaussians(rng, n, m, 16)
    return x + rng.choice(centres, n), y + rng.choice(centres[1:], m)


HELD_OUT = [
    (loose_mass, 20, 20), (blurred, 60, 120), (celsius, 800, 200), (slow_airline, 5000, 5000),
    (swapped, 300, 100), (capped, 200, 800), (genes, 30, 20), (drift, 100, 300),
    (phase, 300, 300), (lost_mode, 200, 300),
]  # fmt: skip
