"""What the engine asks of a test statistic."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import jax

from swjax.core.numerics import Array, Index, Tree

State = TypeVar("State")
Batch = TypeVar("Batch")


class Shuffled(NamedTuple):
    """The pooled rows in random order, with the padding last. Nothing here shows the labels.

    Attributes:
        rows: What the test handed to the engine: any pytree of arrays with an entry for each row.
        mask: Whether each row takes part.
        unit, stratum: Numbers that say which rows belong together. Compare them only for
            equality, since their order follows that of the user's rows.
        share: The share of splits that put each row in x.
    """

    rows: Tree
    mask: jax.Array
    unit: jax.Array
    stratum: jax.Array
    share: jax.Array


class Evaluation(NamedTuple):
    """A statistic on one batch of splits.

    Attributes:
        values: (splits,) the statistic, which is large when the samples differ.
        error: The rounding error of the first value. Others that close tie with the observed.
        details: Anything else about the first split. The engine keeps the observed split's.
        by_split: (splits, k) what else a test needs of every split, such as its largest score.
    """

    values: jax.Array
    error: jax.Array
    details: Tree = None
    by_split: jax.Array | None = None


class Statistic(ABC, Generic[State, Batch]):
    """Subclasses are frozen dataclasses, since they are static under ``jit``.

    A batch is what the test's resampler draws, which for splits of two groups is ``Labels``.

    Attributes:
        degree: The power of a length that the statistic is. Clusters make n and m vary, and the
            engine then scales it by (nm / (n + m))**(degree / 2), so that the splits compare.
        pilot: How many more random splits lead every batch, the same ones each time. They serve
            to standardise, and have no values.
        ignores_order: Whether the order of the rows cannot matter. They are then left unshuffled,
            with padding anywhere, which compiles faster.
    """

    degree = 0.0
    pilot = 0
    ignores_order = False

    @abstractmethod
    def init(self, key: jax.Array, pooled: Shuffled, settings: Tree) -> State:
        """The state that all splits share. ``settings`` are the test's traced arguments."""

    @abstractmethod
    def evaluate(self, state: State, batch: Batch, /) -> Evaluation:
        """The statistic under each of these splits."""


class SummedStatistic(Statistic[State, Batch]):
    """A sum of pieces, such as blocks of directions, between which the driver can pause."""

    @abstractmethod
    def num_pieces(self, state: State, num_splits: int) -> int | Array:
        """How many pieces a batch of this many splits has."""

    @abstractmethod
    def empty_sums(self, state: State, batch: Batch, /) -> Tree:
        """The sums over no pieces."""

    @abstractmethod
    def add(self, state: State, batch: Batch, sums: Tree, start: Index, stop: Index, /) -> Tree:
        """``sums`` with the pieces from ``start`` to ``stop`` added one after another."""

    @abstractmethod
    def finish(self, state: State, batch: Batch, sums: Tree, /) -> Evaluation:
        """The statistic from the sums over all pieces."""

    def evaluate(self, state: State, batch: Any, /) -> Evaluation:
        count = self.num_pieces(state, len(batch.numbers))
        return self.finish(
            state, batch, self.add(state, batch, self.empty_sums(state, batch), 0, count)
        )
