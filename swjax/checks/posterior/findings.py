"""Say in words what is wrong with a posterior."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from swjax.checks.posterior.ranks import COVERED, Estimates, estimates_of, names_of
from swjax.checks.posterior.slices import FAULTS
from swjax.core.numerics import Array
from swjax.report.cells import percent, shorten
from swjax.report.summary import Summary

_PARTS = "lowest", "second", "middle", "fourth", "highest"
_NEARLY = 0.6  # of the leading log evidence. Less may be the noise that a gross fault adds.


def faults_found(result: Any) -> list[int]:
    """The places of the faults to report, with the one that may explain the others first."""
    evidence = np.asarray(result.record.details.by_fault)
    flagged = np.array([*result.fault_pvalues.values()]) <= result.record.alpha
    # A fault for some inputs also shows on average, but one on average depends on no input.
    on_input = np.isin(FAULTS, ["input", "some inputs"]) & (evidence > _NEARLY * evidence.max())
    order = np.lexsort((-evidence, ~(flagged & on_input)))
    # Several faults may be found together, though none is by itself.
    return order[: max(flagged.sum(), int(result.reject))].tolist()


def summarise(result: Any, top: int) -> Summary:
    """For a result in NumPy."""
    record, names = result.record, [*map(shorten, names_of(result))]
    (count, dim), found = result.ranks.shape, faults_found(result)
    verdict = "The posteriors are wrong" if result.reject else "No fault was found"
    opening = [f"{verdict}: p = {result.pvalue:.3g}"]
    opening += [_sentence(result, k, names) for k in found[:1]]

    each, order = (
        estimates_of(record),
        np.lexsort((-record.details.by_parameter, result.parameter_pvalues)),
    )
    rows = [["parameter", "p", "bias", "width", f"{COVERED:.0%} coverage"]]
    rows += [
        [names[j], f"{result.parameter_pvalues[j]:.3g}", *_cells(each, j)] for j in order[:top]
    ]
    if dim > 1:
        rows.append(["(mean of all)", "", *_cells(estimates_of(record, together=True), 0)])
    notes = [f"and {dim - top:,} more"] * (dim > top)
    notes += [f"Also, perhaps as a result: {_sentence(result, k, names)}" for k in found[1:]]
    notes += [
        f"{count:,} cases with {record.num_draws:,} draw{'s' * int(record.num_draws > 1)} each.",
        "Bias is the posterior less the truth, in deviations of its error. Width is its deviation "
        "over that of its error.",
        "p allows for the number of parameters. The 95% intervals are for one number alone.",
    ]
    if not record.inputs:
        notes.append("Without given, a posterior that returns the prior would pass.")
    return Summary.of(opening, rows, notes)


def _cells(estimates: Estimates, parameter: int) -> list[str]:
    bias, width, coverage = (own[:, parameter] for own in estimates)
    return [
        "{:+.2f} ({:.2f} to {:.2f})".format(*bias),
        "needs two draws" if np.isnan(width[0]) else "{:.2f} ({:.2f} to {:.2f})".format(*width),
        percent(coverage[0]),
    ]


def _sentence(result: Any, place: int, names: list[str]) -> str:
    record, fault = result.record, FAULTS[place]
    details, (count, dim) = record.details, result.ranks.shape
    first, second = details.parameters[place]
    together = first == dim > 1
    first, second = (0, 0) if dim == 1 else (first, second)
    name, own = ("the parameters on average", 0) if together else (names[first], first)
    estimates = estimates_of(record, together=together)
    bias, width, coverage = (part[0, own] for part in estimates)

    if fault == "bias" and estimates.bias[1, own] < 0 < estimates.bias[2, own]:
        return f"Biased: for the parameters together, more than for {name} alone."
    if fault == "bias":
        return f"Biased: for {name} the posterior lies {_offset(bias)}."
    if fault == "width" and np.isfinite(width):
        if together and estimates.width[1, 0] < 1 < estimates.width[2, 0]:
            return "Wrong width: for the parameters together, more than for any one alone."
        return (
            f"Too {'narrow' if width < 1 else 'wide'}: for {name} the posterior is {width:.2f} "
            f"times as wide as its errors, and its central {COVERED:.0%} holds {percent(coverage)}."
        )
    if fault == "correlation" and dim > 1:
        pairs = np.triu_indices(dim, 1) if together else ([first], [second])
        scores = ndtri((result.ranks + 1) / (record.num_draws + 2))
        products = scores.T @ scores
        actual = products / np.sqrt(np.outer(*[products.diagonal()] * 2) + 1e-12)
        between = "the parameters on average" if together else f"{name} and {names[second]}"
        return (
            f"Wrongly correlated: for {between} the posterior has a correlation of "
            f"{details.correlations[*pairs].mean() / count:.2f}, and its errors one of "
            f"{actual[*pairs].mean():.2f}."
        )
    if fault == "missed mass":
        seen, expected = details.far[:, dim if together else first] / count
        return (
            f"{'Misses a mode or a tail' if seen > expected else 'Has stray draws'}: the truth of "
            f"{'some parameter' if together else name} lies far from all the draws in "
            f"{percent(seen)} of the cases, where {percent(expected)} would be right."
        )
    if fault in ("input", "some inputs"):
        return _by_input(record, place, name, own, together)
    return f"Wrong shape: for {name} the ranks are uneven, as wrong tails or skew make them."


def _by_input(record: Any, place: int, name: str, own: int, together: bool) -> str:
    column, scores = record.details.inputs[place], record.details.telling[place]
    is_linear = FAULTS[place] == "input"
    own_part = "its own centre" if is_linear else "its own width"
    called = shorten(record.inputs[column]) if column >= 0 else own_part
    opening = "Misuses its input" if is_linear else "Wrong for some inputs"
    if column < 0 and together:
        return f"{opening}: the posterior's errors depend on {called}, in the parameters together."

    # Ties stay together, so an input with few values has fewer parts than five.
    parts = np.searchsorted(np.quantile(scores, [0.2, 0.4, 0.6, 0.8]), scores)
    found = {k: estimates_of(record, parts == k, together) for k in np.unique(parts)}
    faults = {k: (e.bias[0, own], np.log(e.width[0, own])) for k, e in found.items()}
    worst = max(faults, key=lambda k: np.nansum(np.square(faults[k]) * [1, 2]))
    shown = sorted({min(faults), max(faults)}) if is_linear else [worst]
    said = (
        f"where {called} is in its {_part(k, parts)} it lies {_offset(faults[k][0])}"
        + f" and is {np.exp(faults[k][1]):.2f} times as wide" * bool(abs(faults[k][1]) > 0.15)
        for k in shown
    )
    return f"{opening}: for {name}, {', and '.join(said)}."


def _part(part: int, parts: Array) -> str:
    which = _PARTS[-1] if part == parts.max() else _PARTS[part]
    return f"{which} {np.mean(parts == part):.0%}"


def _offset(bias: Array) -> str:
    return f"{abs(bias):.2f} deviations too {'high' if bias > 0 else 'low'}"
