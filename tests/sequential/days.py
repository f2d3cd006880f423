"""A table of visitors, which the saved states were made from."""

import numpy as np
import pandas as pd


def visitors(seed, size, buying=0.2, abroad=0.0):
    """RandomState's numbers are the same in every NumPy."""
    rng = np.random.RandomState(seed)
    countries = rng.choice(["US", "DE", "FR", "BR"], size, p=[0.5 - abroad, 0.3, 0.2, abroad])
    return pd.DataFrame(
        {
            "revenue": (rng.rand(size) < buying) * rng.lognormal(3, 1, size).round(2),
            "country": countries,
            "age": np.where(rng.rand(size) < 0.1, np.nan, rng.randint(18, 80, size)),
            "joined": np.datetime64("2024-01-01") + rng.randint(900, size=size).astype("m8[D]"),
            "id": [f"u{number}" for number in rng.randint(10**9, size=size)],
        }
    )
