"""Results that read as a report: in a terminal, in a notebook, or as a data frame."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import narwhals.stable.v2 as nw
import numpy as np

from swjax.core import xp
from swjax.core.edge import Deferred
from swjax.core.numerics import Array
from swjax.inputs import check_count, check_fixed_probability
from swjax.report.cells import cells_of, difference_of, percent, quartiles, shorten
from swjax.report.notes import basis_of, changes_of, legend_of
from swjax.report.record import Report, Texts
from swjax.report.summary import Summary


class Reported:
    """For a named tuple that also carries a ``Report``. That is no field, and is not unpacked."""

    report: Report | Deferred[Report] | None = None

    def __init_subclass__(cls) -> None:
        def rebuild(_: None, parts: Sequence[Any]) -> "Reported":
            return cls(*parts[:-1]).carrying(parts[-1])

        def flatten(result: Any) -> tuple[tuple, None]:
            return (*result, result.report), None

        jax.tree_util.register_pytree_node(cls, flatten, rebuild)

    def carrying(self, report: Report | Deferred[Report] | None) -> Self:
        self.report = report
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A deferred report holds the rows, which a pickle of one test should not."""
        is_ready = isinstance(self.report, Deferred) and _is_one_test(self)
        return {"report": read_report(self)[0] if is_ready else self.report}

    def _replace(self, **fields: Any) -> Self:
        return super()._replace(**fields).carrying(self.report)  # type: ignore[misc]

    def verdict(self, report: Report) -> list[str]:
        """The first lines of the summary."""
        raise NotImplementedError

    def differs(self, alpha: float | Array) -> bool:
        """Whether a difference was found at this level."""
        return float(self.pvalue) <= float(alpha)  # type: ignore[attr-defined]

    def significance(self) -> dict[str, Any]:
        """Each feature's p-values by name. The last are adjusted for the number of features."""
        raise NotImplementedError

    def summary(
        self,
        top: int = 50,
        *,
        alpha: float | None = None,
        group_names: Sequence[str] | None = None,
        separability: Any = None,
    ) -> "Summary":
        """The verdict, a row for each of the ``top`` features, and the relations that changed.

        Args:
            alpha: The level of the verdict and of what it flags; by default the test's.
            group_names: What to call the samples.
            separability: What that function gave for the same samples, to show with the verdict.
        """
        report, pvalues = read_report(self, group_names, alpha)
        order, top, is_pair = report.order, check_count("top", top), len(report.groups) == 2
        groups, gaps = list(map(shorten, report.groups)), bool(report.missing.any())
        header = ["feature", *(name[0] for name in pvalues), "size"]
        header += [f"{groups[1]} − {groups[0]} (95% interval)"] * is_pair
        rows = [header + groups + ["missing"] * gaps] + [
            [
                shorten(report.name_of(feature)),
                *(f"{values[feature]:.3g}" for values in pvalues.values()),
                f"{report.sizes[feature].max():.2f}"
                + f" ({groups[report.sizes[feature].argmax()]})" * (not is_pair),
                *[difference_of(report, feature)] * is_pair,
                *cells_of(report, feature),
                *[" / ".join(map(percent, report.missing[feature]))] * gaps,
            ]
            for feature in order[:top]
        ]
        opening = self.verdict(report)
        if separability is not None:
            opening.append("Separability: AUC {:.2f}, from {:.2f} to {:.2f}".format(*separability))
        flagged, differs = flagged_in(report, pvalues), self.differs(float(report.alpha))
        changes = changes_of(report, flagged, getattr(self, "view_pvalues", {}), differs)
        more = len(order) - top
        notes = [f"and {more:,} more feature{'s' * (more > 1)}"] * (more > 0)
        # If no column is flagged, the table is not the news.
        (notes if len(flagged) else opening).extend(changes)
        if report.repeats is not None:
            notes += report.repeats.notes(tuple(groups), differs)
        return Summary.of(
            opening, rows, [*notes, *basis_of(report), *legend_of(report, [*pvalues][-1])]
        )

    def to_frame(self, backend: Any = "pandas", *, group_names: Sequence[str] | None = None) -> Any:
        """A row for each feature, the most changed first.

        Args:
            backend: "pandas", "polars" or "pyarrow".
            group_names: What to call the samples.
        """
        report, pvalues = read_report(self, group_names)
        kinds, profiles, order = np.array(report.kinds), report.profiles, report.order
        low, median, high = quartiles(profiles.quantiles[order])
        by_group = {"median": median, "iqr": high - low}
        by_group |= {"mean": profiles.means[order], "sd": profiles.deviations[order]}
        scalar = kinds[order, None] != "category"
        by_group = {name: np.where(scalar, values, np.nan) for name, values in by_group.items()}
        columns = {
            "feature": list(map(report.name_of, order)),
            "kind": kinds[order].tolist(),
            **{name: values[order] for name, values in pvalues.items()},
            "size": report.sizes[order].max(axis=1),
        }
        if len(report.groups) == 2:
            limits = (part[0, order] for part in report.differences)
            columns |= dict(zip(("difference", "low", "high"), limits, strict=False))
            columns["difference_of"] = list(map(report.part_of, order))
        else:
            columns["size_of"] = [report.groups[k] for k in report.sizes[order].argmax(axis=1)]
        for name, values in (
            by_group | {"missing": report.missing[order], "rows": profiles.rows[order]}
        ).items():
            columns |= {f"{group}_{name}": values[:, k] for k, group in enumerate(report.groups)}
        columns["moved"] = [_moved(*report.levels_of(feature)) for feature in order]
        return nw.from_dict(columns, backend=backend).to_native()

    def _repr_html_(self) -> str | None:
        return self.summary(top=20)._repr_html_() if _is_one_test(self) else None


def read_report(
    result: Any, group_names: Sequence[str] | None = None, alpha: float | None = None
) -> tuple[Report, dict[str, np.ndarray]]:
    """One test's report and its features' p-values in NumPy."""
    if not isinstance(result, Reported) or result.report is None:
        raise ValueError("result must come from adaptive_test, compare or feature_tests.")
    if not _is_one_test(result):
        raise ValueError(
            "result must be one test with a p-value, not a batch, a tracer or NaN. To pick one "
            "of a batch, use jax.tree.map(lambda leaf: leaf[i], jax.device_get(result))."
        )
    made = result.report.result if isinstance(result.report, Deferred) else result.report
    report, pvalues = jax.tree.map(np.asarray, (made, result.significance()))
    if alpha is not None:
        report = report._replace(alpha=check_fixed_probability("alpha", alpha))
    if group_names is not None:
        counts = {len(group_names), len({*map(str, group_names)}), len(report.groups)}
        if isinstance(group_names, str) or len(counts) > 1:
            raise ValueError(f"group_names must be {len(report.groups)} different names.")
        report = report._replace(groups=Texts(map(str, group_names)))
    return report, pvalues


def flagged_in(report: Report, pvalues: dict[str, np.ndarray]) -> np.ndarray:
    """The features whose adjusted p-values are within the report's level, the clearest first."""
    *_, adjusted = pvalues.values()
    return report.order[adjusted[report.order] <= report.alpha]


def _is_one_test(result: Reported) -> bool:
    pvalues = result.significance()["pvalue"]
    return not (
        result.report is None or pvalues.ndim > 1 or not xp.surely(~xp.isnan(pvalues).any())
    )


def _moved(levels: Sequence[str], shares: Array) -> str:
    by_level = zip(levels[:3], shares, strict=False)
    return "; ".join(f"{level}: {' → '.join(map(percent, own))}" for level, own in by_level)
