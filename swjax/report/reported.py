"""Results that read as a report: in a terminal, in a notebook, or as a data frame."""

import html
from collections.abc import Sequence
from typing import Any, Self

import jax
import narwhals.stable.v2 as nw
import numpy as np

from swjax.core import xp
from swjax.inputs import check_count, check_fixed_probability
from swjax.report.cells import cells_of, percent, printable, quartiles, shorten
from swjax.report.record import Report, Texts


class Reported:
    """For a named tuple that also carries a ``Report``. That is no field, and is not unpacked."""

    report: Report | None = None

    def __init_subclass__(cls) -> None:
        def rebuild(_: None, parts: Sequence[Any]) -> Any:
            return cls(*parts[:-1]).carrying(parts[-1])

        def flatten(result: Any) -> tuple[tuple, None]:
            return (*result, result.report), None

        jax.tree_util.register_pytree_node(cls, flatten, rebuild)

    def carrying(self, report: Report | None) -> Self:
        self.report = report
        return self

    def _replace(self, **fields: Any) -> Self:
        return super()._replace(**fields).carrying(self.report)  # type: ignore[misc]

    def verdict(self, alpha: float) -> str:
        """The first line of the summary."""
        raise NotImplementedError

    def differs(self, alpha: float) -> bool:
        """Whether a difference was found at this level."""
        return float(self.pvalue) <= alpha  # type: ignore[attr-defined]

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
        report, pvalues, order = read_report(self, group_names, alpha)
        alpha, top = float(report.alpha), check_count("top", top)
        gaps = bool(report.missing.any())
        header = ["feature", *(name[0] for name in pvalues), "size", *map(shorten, report.groups)]
        rows = [header + ["missing"] * gaps] + [
            [
                shorten(report.name_of(feature)),
                *(f"{values[feature]:.3g}" for values in pvalues.values()),
                f"{report.sizes[feature]:.2f}",
                *cells_of(report, feature),
                *[" / ".join(map(percent, report.missing[feature]))] * gaps,
            ]
            for feature in order[:top]
        ]
        notes = [f"and {len(order) - top:,} more features"] * (len(order) > top)
        notes += ["Size is in standard deviations. Numbers show the median and the quartiles."]
        notes += [f"Also changed: {phrase} (p = {p:.3g})" for phrase, p in changed(report, alpha)]
        notes += left_out_notes(report)
        if report.repeats is not None:
            notes += report.repeats.notes(tuple(map(shorten, report.groups)), self.differs(alpha))
        opening = self.verdict(alpha).splitlines()
        if separability is not None:
            opening.append("Separability: AUC {:.2f}, from {:.2f} to {:.2f}".format(*separability))
        return Summary.of(opening, rows, notes)

    def to_frame(self, backend: Any = "pandas", *, group_names: Sequence[str] | None = None) -> Any:
        """A row for each feature, the most changed first.

        Args:
            backend: "pandas", "polars" or "pyarrow".
            group_names: What to call the samples.
        """
        report, pvalues, order = read_report(self, group_names)
        kinds, profiles = np.array(report.kinds), report.profiles
        low, median, high = quartiles(profiles.quantiles[order])
        by_group = {"median": median, "iqr": high - low}
        by_group |= {"mean": profiles.means[order], "sd": profiles.deviations[order]}
        scalar = kinds[order, None] != "category"
        by_group = {name: np.where(scalar, values, np.nan) for name, values in by_group.items()}
        columns = {
            "feature": list(map(report.name_of, order)),
            "kind": kinds[order].tolist(),
            **{name: values[order] for name, values in pvalues.items()},
            "size": report.sizes[order],
        }
        for name, values in (by_group | {"missing": report.missing[order]}).items():
            columns |= {f"{group}_{name}": values[:, k] for k, group in enumerate(report.groups)}
        columns["moved"] = [_moved(*report.levels_of(feature)) for feature in order]
        return nw.from_dict(columns, backend=backend).to_native()

    def _repr_html_(self) -> str | None:
        return self.summary(top=20)._repr_html_() if _is_one_test(self) else None


class Summary(str):
    """Text, which a notebook shows as a table."""

    markup: str

    @classmethod
    def of(cls, opening: list[str], rows: list[list[str]], notes: list[str]) -> "Summary":
        opening, notes = (list(map(printable, lines)) for lines in (opening, notes))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        summary = cls("\n".join([*opening, "", *lines, "", *notes]))

        def tagged(tag: str, texts: list[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:left">{html.escape(t)}</{tag}>' for t in texts
            )

        table = "".join(
            f"<tr>{tagged('td' if i else 'th', row)}</tr>" for i, row in enumerate(rows)
        )
        # These classes stop a notebook from reading dollar signs as mathematics.
        summary.markup = (
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("div", opening)}'
            f"<table>{table}</table>{tagged('div', notes)}</div>"
        )
        return summary

    def __repr__(self) -> str:
        return str.__str__(self)

    def _repr_html_(self) -> str:
        return self.markup


def read_report(
    result: Any, group_names: Sequence[str] | None = None, alpha: float | None = None
) -> tuple[Report, dict[str, np.ndarray], np.ndarray]:
    """One test's report and its features' p-values in NumPy, and the features by importance."""
    if not isinstance(result, Reported) or result.report is None:
        raise ValueError("result must come from adaptive_test, compare or feature_tests.")
    if not _is_one_test(result):
        raise ValueError("result must be one test with a p-value, not a batch, a tracer or NaN.")
    report, pvalues = jax.tree.map(np.asarray, (result.report, result.significance()))
    if alpha is not None:
        report = report._replace(alpha=check_fixed_probability("alpha", alpha))
    if group_names is not None:
        counts = {len(group_names), len({*map(str, group_names)}), len(report.groups)}
        if isinstance(group_names, str) or len(counts) > 1:
            raise ValueError(f"group_names must be {len(report.groups)} different names.")
        report = report._replace(groups=Texts(map(str, group_names)))
    return report, pvalues, np.lexsort((-report.sizes, pvalues["pvalue"]))


def left_out_notes(report: Report) -> list[str]:
    """Lines that say which columns, and how many rows, were not compared."""
    names: dict[str, list[str]] = {}
    for name, reason in zip(report.left_out, report.reasons, strict=True):
        names.setdefault(reason, []).append(shorten(name) or "(no name)")
    notes = [f"Left out, {reason}: {', '.join(own)}" for reason, own in names.items()]
    counts = zip(report.groups, report.counted, report.given, strict=True)
    fewer = [
        f"{used:,} of {given:,} in {shorten(name)}" for name, used, given in counts if used < given
    ]
    return notes + [f"Rows that counted under the design: {', '.join(fewer)}"] * bool(fewer)


def changed(report: Report, alpha: float) -> list[tuple[str, float]]:
    """The clearest flagged relations, without those that a change in one column would explain."""
    if report.findings is None:
        return []
    *_, pvalues, leads = report.findings
    found: dict[str, float] = {}
    for finding in np.argsort(-leads):
        if pvalues[finding] <= alpha and leads[finding] > 1:
            found.setdefault(report.phrase_of(finding), pvalues[finding])
    return list(found.items())[:3]


def _is_one_test(result: Reported) -> bool:
    pvalues = result.significance()["pvalue"]
    return not (
        result.report is None or pvalues.ndim > 1 or not xp.surely(~xp.isnan(pvalues).any())
    )


def _moved(levels: Sequence[str], shares: Any) -> str:
    by_level = zip(levels[:3], shares, strict=False)
    return "; ".join(f"{level}: {' → '.join(map(percent, own))}" for level, own in by_level)
