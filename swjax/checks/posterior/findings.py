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
# Each fault tends to show as those with a later turn too. A narrow posterior and one that misses
# a mode show as each other, so their evidence decides between them.
_TURNS = {
    "bias": 0, "correlation": 1, "width": 2, "missed mass": 2, "input": 3, "some inputs": 4,
    "shape": 5,
}  # fmt: skip
_NEARLY = 0.6  # of the leading log evidence. Less may be the noise that a gross fault adds.


def faults_found(result: Any) -> list[int]:
    """The places of the faults to report, with the one that may explain the others first."""
    details = result.record.details
    evidence = np.asarray(details.by_fault)
    flagged = np.array([*result.fault_pvalues.values()]) <= float(result.record.alpha)
    # Several faults may be found together, though none is by itself.
    flagged[evidence.argmax()] |= bool(result.reject)
    # A fault that depends on a given input also shows on average, but not the other way round.
    turn = np.where(np.asarray(details.inputs) >= 0, -1, [_TURNS[name] for name in FAULTS])
    turn = np.where(evidence > _NEARLY * evidence.max(), turn, len(FAULTS))
    return [k for k in np.lexsort((-evidence, turn)).tolist() if flagged[k]]


def summarise(result: Any, top: int) -> Summary:
    """For a result in NumPy."""
    record, names = result.record, [*map(shorten, names_of(result))]
    (count, dim), found = result.ranks.shape, faults_found(result)
    verdict = "The posteriors are wrong" if result.reject else "No fault was found"
    opening = [f"{verdict}: p = {result.pvalue:.3g}"]
    sentences = [_sentence(result, k, names) for k in found]
    # After the first, a fault is mentioned only if its own numbers bear it out.
    said = [text for k, (text, is_clear) in enumerate(sentences) if is_clear or not k]
    opening += said[:1]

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
    notes += [f"Also, perhaps as a result: {text}" for text in said[1:]]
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
        "unknown" if np.isnan(width[0]) else "{:.2f} ({:.2f} to {:.2f})".format(*width),
        f"{coverage[0]:.0%}",
    ]


def _sentence(result: Any, place: int, names: list[str]) -> tuple[str, bool]:
    """What a fault is, and whether that shows in the numbers that the sentence gives."""
    record, fault = result.record, FAULTS[place]
    details, (count, dim) = record.details, result.ranks.shape
    first, second = details.parameters[place] if dim > 1 else (0, 0)
    together = first == dim
    name, own = ("the parameters on average", 0) if together else (names[first], first)
    bias, width, coverage = (part[:, own] for part in estimates_of(record, together=together))

    if fault == "bias" and bias[1] < 0 < bias[2]:
        return f"Biased: the posterior is off in a combination of {name} and related ones.", False
    if fault == "bias":
        over = "over " * bool(np.isinf(bias).any())
        return f"Biased: for {name} the posterior lies {over}{_offset(bias[0])}.", True
    if fault == "width" and (width[1] > 1 or width[2] < 1):
        return (
            f"Too {'narrow' if width[0] < 1 else 'wide'}: for {name} the posterior is "
            f"{width[0]:.2f} times as wide as its errors, and its central {COVERED:.0%} holds "
            f"{coverage[0]:.0%}."
        ), True
    if fault == "width":
        return "Wrong width: the joint regions are the wrong size, though no margin is.", False
    if fault == "correlation" and dim > 1:
        pairs = np.triu_indices(dim, 1) if together else ([first], [second])
        products = np.cov(ndtri((result.ranks.T + 1) / (record.num_draws + 2)))
        actual = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()) + 1e-12)
        actual, claimed = actual[*pairs].mean(), details.correlations[*pairs].mean() / count
        between = name if together else f"{name} and {names[second]}"
        return (
            f"Wrongly correlated: for {between} the posterior has a correlation of {claimed:.2f}, "
            f"and its errors one of {actual:.2f}."
        ), abs(actual - claimed) > 2 * (1 - claimed**2) / np.sqrt(count * len(pairs[0]))
    if fault == "missed mass":
        seen, expected = details.far[:, first] / count
        return (
            f"{'Misses a mode or a tail' if seen > expected else 'Has stray draws'}: the truth of "
            f"{'some parameter' if together else name} lies far from all the draws in "
            f"{percent(seen)} of the cases, where {percent(expected)} would be right."
        ), True
    if details.inputs[place] >= 0:
        return _by_input(record, place, name, own, together), True
    if fault == "input":
        return (
            f"Wrongly shrunk: for {name} the errors depend on where the posterior lies, as if it "
            "leant too much or too little on its input. With few draws, a wrong width does that."
        ), False
    return f"Wrong shape: for {name} the ranks are uneven, as wrong tails or skew make them.", False


def _by_input(record: Any, place: int, name: str, own: int, together: bool) -> str:
    column, scores = record.details.inputs[place], record.details.telling[place]
    is_linear = FAULTS[place] == "input"
    called = shorten(record.inputs[column])
    opening = "Misuses its input" if is_linear else "Wrong for some inputs"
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
