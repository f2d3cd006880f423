"""Two-sample problems that nobody picked: a source, sizes, a change and its dose, all at random.

Sources are split in two. The adaptive statistic's views and weights come from the "design" half,
and the "held out" half is only measured.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from experiments.adaptive.scenarios import FOR_DESIGN, SCENARIOS
from experiments.problems import edits, tilts
from experiments.problems.designs import DESIGNS, crossover
from experiments.problems.draw import Draw, Samples
from experiments.problems.laws import draw_law
from experiments.problems.sources import Population, draw_embeddings, draw_images, draw_table
from swjax import Design

Half = Literal["design", "held out"]

SOURCES = {"table": 0.46, "law": 0.37, "images": 0.055, "embeddings": 0.055, "design": 0.06}
_POPULATIONS: dict[str, Callable[[Generator, bool, int], Population]] = {
    "table": draw_table,
    "law": draw_law,
    "images": draw_images,
    "embeddings": draw_embeddings,
    "design": partial(draw_law, dims=(4, 20)),
}
# The rows of both samples together. Large problems are rare only because they are slow.
SIZES = {40: 0.08, 100: 0.15, 200: 0.16, 400: 0.36, 1000: 0.18, 4000: 0.066, 40_000: 0.004}
CHANGES = [*tilts.TILTS, *edits.EDITS]
_WRITTEN = 0.2  # This share of the design half is alternatives that were written one by one.
_SPARE = 2.5  # A population holds this many rows for each that is drawn.


class Problem(NamedTuple):
    """Two samples that differ, where they came from, and the columns that the change chose."""

    source: str
    name: str
    change: str
    x: Any
    y: Any
    design: Design | None = None
    changed: tuple[int, ...] = ()


def generate(half: Half, number: int, times: int = 1, spare: int = 0) -> Problem:
    """The problem with this number, which is the same on every call.

    Args:
        times, spare: For a stream, how many times as many rows to draw at the same dose, and how
            many more for x. Its sources must have the rows, so its problems are of smaller sizes.
    """
    held_out = half == "held out"
    rng = np.random.default_rng([held_out, number])
    if not held_out and rng.random() < _WRITTEN:
        name = rng.choice(FOR_DESIGN)
        sample = SCENARIOS[name]
        sizes = {side: times * rows + spare for side, rows in sample.keywords.items()}
        x, y = sample(rng, **sizes)
        return Problem("written", name, name, x, y[: len(y) - spare])
    source = _choose(rng, SOURCES)
    size = int(rng.choice([100, 400])) if source == "design" else _choose(rng, SIZES)
    largest = (1000, size) if times == 1 else (100, 1000)
    size = min(size, largest[source not in ("images", "embeddings")])
    n = size // 2
    if source != "design" and size >= 100 and rng.random() < 0.25:
        smaller = round(size * rng.uniform(0.1, 0.25))
        n = int(rng.choice([smaller, size - smaller]))

    spare *= source != "design"  # A design may need equal sizes.
    rows = times * round(_SPARE * size + 3 * max(size - 2 * n, 0)) + spare
    population = _POPULATIONS[source](rng, held_out, rows)
    draw = Draw(rng, population, times * n + spare, times * (size - n), 1 / n + 1 / (size - n))
    design = str(rng.choice(list(DESIGNS))) if source == "design" else None
    change, (x, y), columns = _changed(draw, [crossover] * 12 * (design == "strata"))
    if design is None:
        x, y = as_given(population, x, y)
        return Problem(source, population.name, change, x, y, changed=columns)
    return Problem(source, design, change, *DESIGNS[design](rng, x, y))


def generate_by_shape(half: Half, count: int) -> list[Problem]:
    """The first ``count`` problems, with those that can share compiled code next to each other."""

    def shape(problem: Problem) -> tuple:
        design = problem.name if problem.design else ""
        return design, len(problem.x) + len(problem.y), problem.x.shape[1]

    return sorted((generate(half, number) for number in range(count)), key=shape)


def _choose(rng: Generator, chances: dict) -> Any:
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def _changed(draw: Draw, more: list) -> tuple[str, Samples, tuple[int, ...]]:
    """A random one of the changes that suit the population. The others give None."""
    changes = CHANGES + more
    for change in (changes[place] for place in draw.rng.permutation(len(changes))):
        draw.chosen = []
        if (pair := change(draw)) is not None:
            break
    columns = [] if change is tilts.by_a_hidden_column else draw.chosen
    if change in edits.EDITS:
        same = np.isclose(np.concatenate(pair), np.concatenate(draw.samples()), 1e-9, 0, True)
        columns = [*np.flatnonzero(~same.all(axis=0))]
    return change.__name__, pair, tuple(sorted({*map(int, columns)}))


def as_given(population: Population, *samples: np.ndarray) -> list[Any]:
    if not population.is_table:
        return list(samples)
    return [
        pd.DataFrame(
            {
                f"c{j}": pd.Categorical(column) if population.categorical[j] else column
                for j, column in enumerate(rows.T)
            }
        )
        for rows in samples
    ]
