"""What the engine asks of a test statistic."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax

from swjax.labels import Labels


class Shuffled(NamedTuple):
    """The pooled rows in random order, with the padding last. Nothing here shows the labels.

    Attributes:
        rows: What the test handed to the engine: any pytree of arrays with an entry for each row.
        real: Whether each row takes part.
        unit, stratum: Numbers that say which rows belong together. Compare them only for
            equality, since their order follows that of the user's rows.
        share: The share of splits that put each row in x.
    """

    rows: Any
    real: jax.Array
    unit: jax.Array
    stratum: jax.Array
    share: jax.Array


class Evaluation(NamedTuple):
    """A statistic on one batch of splits.

    Attributes:
        values: (splits,) the statistic, which is large when the samples differ.
        error: The rounding error of the first value. Others that close tie with the observed.
        details: Anything else about the first split. The engine keeps the observed split's.
        maxima: (k, splits) what else a test needs of every split, such as a family's largest score.
    """

    values: jax.Array
    error: jax.Array
    details: Any = None
    maxima: jax.Array | None = None


class Statistic(ABC):
    """Subclasses are frozen dataclasses, since they are static under ``jit``.

    Attributes:
        degree: The power of a length that the statistic is. Clusters make n and m vary, and the
            engine then scales it by (nm / (n + m))**(degree / 2), so that the splits compare.
        pilot: How many more random splits lead every batch, the same ones each time. They serve
            to standardise, and have no values.
        batch: If not 0, the splits to batch for, so that runs of any length share their code.
        ignores_order: Whether the order of the rows cannot matter. They are then left unshuffled,
            with padding anywhere, which compiles faster.
    """

    degree = 0.0
    pilot = 0
    batch = 0
    ignores_order = False

    @abstractmethod
    def prepare(self, key: jax.Array, pooled: Shuffled, settings: Any) -> Any:
        """The state that all splits share. ``settings`` are the test's traced arguments."""

    @abstractmethod
    def evaluate(self, state: Any, labels: Labels) -> Evaluation:
        """The statistic under each of these splits."""

    @abstractmethod
    def nanoseconds(self, size: int) -> float:
        """Roughly what one split of ``size`` rows takes on a CPU, which sizes the batches."""

    def preparer(self) -> "Statistic":
        """Itself, less any settings that ``prepare`` ignores and should not be compiled for."""
        return self

    def values_held(self, size: int) -> int:
        """How many floats one split needs at a time, which bounds the batches too."""
        return size


class SummedStatistic(Statistic):
    """A sum of pieces, such as directions, between which a long batch can pause."""

    @abstractmethod
    def num_pieces(self, state: Any) -> Any:
        """How many pieces there are."""

    @abstractmethod
    def pieces_in_call(self, size: int, num_splits: int, share: float) -> int:
        """How many pieces to add at a time, to take about this share of ``nanoseconds``."""

    @abstractmethod
    def empty_sums(self, state: Any, labels: Labels) -> Any:
        """The sums over no pieces."""

    @abstractmethod
    def add(self, state: Any, labels: Labels, sums: Any, start: Any, stop: Any) -> Any:
        """``sums`` with the pieces from ``start`` to ``stop`` added."""

    @abstractmethod
    def finish(self, state: Any, labels: Labels, sums: Any) -> Evaluation:
        """The statistic from the sums over all pieces."""

    def evaluate(self, state: Any, labels: Labels) -> Evaluation:
        sums = self.add(state, labels, self.empty_sums(state, labels), 0, self.num_pieces(state))
        return self.finish(state, labels, sums)

    def values_held(self, size: int) -> int:
        return size // 16  # labels stay packed
