"""The posterior test itself."""

from collections import OrderedDict
from typing import Any, NamedTuple

import jax
import narwhals.stable.v2 as nw
import numpy as np
from jax.typing import ArrayLike

from swjax.checks.posterior.cases import Cases, read_cases
from swjax.checks.posterior.findings import summarise
from swjax.checks.posterior.ranks import Record, estimates_of, names_of, read_record
from swjax.checks.posterior.slices import FAULTS
from swjax.checks.posterior.statistic import Calibration, Picks, State, columns_kept
from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, public, require, short_repr
from swjax.inputs import Data, Kinds, check_count, check_key, check_level
from swjax.permutation.decision import Schedule, adjusted_pvalues, rank
from swjax.permutation.engine import conclude, evaluate_splits
from swjax.permutation.plan import check_settings
from swjax.report import Texts
from swjax.report.summary import Summary


class PosteriorResult(NamedTuple):
    """The fields of ``TwoSampleResult``, and what is wrong. ``summary()`` says it in words.

    Attributes:
        fault_pvalues: A p-value for each kind of fault, by name. None is below ``pvalue``, so for
            a right posterior the chance that any is at most alpha is at most alpha.
        parameter_pvalues: (d,) p-values, with the same guarantee among the parameters.
        ranks: (n, d) how many draws lie below each truth. One that equals it counts half.
        parameter_names: Those of a dict or a table; otherwise empty.
        record: What the summary and the plot are made from.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array
    fault_pvalues: dict[str, jax.Array]
    parameter_pvalues: jax.Array
    ranks: jax.Array
    parameter_names: Texts
    record: Record

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:4])

    def summary(self, top: int = 20) -> Summary:
        """The verdict, each fault that was found, and a row for the ``top`` parameters."""
        return summarise(read_record(self), check_count("top", top))

    def to_frame(self, backend: Any = "pandas") -> Any:
        """A row for each parameter: its p-value, and its bias, width and coverage with 95% limits.

        Args:
            backend: "pandas", "polars" or "pyarrow".
        """
        result = read_record(self)
        columns = {"parameter": names_of(result), "pvalue": result.parameter_pvalues}
        for name, limits in estimates_of(result.record)._asdict().items():
            columns |= dict(zip((name, f"{name}_low", f"{name}_high"), limits, strict=True))
        return nw.from_dict(columns, backend=backend).to_native()


@public
def posterior_test(
    key: jax.Array,
    truths: Data,
    draws: Data,
    *,
    given: Data = None,
    kinds: Kinds | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    stop_after: int | None = None,
) -> PosteriorResult:
    """Test whether each case's truth could be one more of its draws, and say what is wrong if not.

    The level is exact for any number of draws, if the cases are independent and so are the draws
    within each. Thin a Markov chain first.

    Args:
        key: A PRNG key, for the replicates.
        truths: (n, ...) the true parameters or outcomes of n cases, or a dict of such arrays.
        draws: (n, K, ...) the K draws for each, or a dict with the same keys.
        given: (n, ...) what each posterior was given, as an array or a table. Without it, one that
            ignores its input and returns the prior cannot be told from a right one.
        kinds: What some columns of ``given`` hold, as for ``adaptive_test``.
        alpha, num_permutations, stop_after: As for ``sw_test``.

    Example:
        >>> import jax, swjax
        >>> values = jax.random.normal(jax.random.key(1), (100, 21, 2))
        >>> result = swjax.posterior_test(jax.random.key(0), values[:, 0], 0.7 * values[:, 1:])
        >>> bool(result.fault_pvalues["width"] <= 0.05)
        True
    """
    key, (alpha, num, stop_after) = (
        check_key(key),
        check_settings(alpha, num_permutations, stop_after),
    )
    alpha = check_level(alpha, num)
    cases, ranks, names, inputs, valid = read_cases(truths, draws, given, kinds)
    (count, dim), size = ranks.below.shape, cases.values.shape[2]
    # Two of the ways to pick may mirror each other, and then tie.
    smallest = 2 * float(size) ** -min(count, 64)
    valid &= require(
        smallest <= alpha,
        lambda: (
            f"There are too few cases to ever reject: with {count} of {size - 1} draw(s) each, the "
            f"smallest p-value may be {smallest:.3g}, above alpha={alpha:g}. Use more cases."
        ),
    )

    schedule = Schedule(alpha, valid, num, stop_after)
    found, tally = evaluate_splits(schedule, Calibration(), _prepare(key, cases), Picks(key))
    ranking = rank(found.values, found.error, tally)
    result, details = conclude(schedule, found.values, ranking), found.details
    assert found.by_split is not None
    by_fault, by_parameter = (
        adjusted_pvalues(evidence, maxima, ranking.seen, found.error, result.pvalue)
        for evidence, maxima in zip(details[:2], found.by_split.T, strict=True)
    )
    columns = cases.given.shape[1]
    called = inputs or [f"column {k} of given" for k in range(columns)]
    if columns > columns_kept(dim):
        called = [f"main axis {k + 1} of given" for k in range(columns_kept(dim))]
    details = details._replace(telling=details.telling[:, :count])
    record = Record(ranks, np.int32(size - 1), xp.asarray(alpha), details, Texts(map(str, called)))
    faults, names = OrderedDict(zip(FAULTS, by_fault, strict=True)), Texts(map(str, names or ()))
    parts = faults, by_parameter if dim > 1 else result.pvalue[None], ranks.below + ranks.ties / 2
    return as_result(PosteriorResult(*result, *parts, names, record))


@compiled()
def _prepare(key: jax.Array, cases: Cases) -> State:
    return Calibration().init(key, cases, None)
