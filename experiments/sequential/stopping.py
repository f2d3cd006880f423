"""The rows until the sequential test stops, beside one look, Bonferroni, and betting on an MMD."""

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import swjax
from experiments.runner import Run
from experiments.sequential import betting
from experiments.sequential.streams import CHANGES, Stream, fixed_looks, of_change, of_problem

_RIVALS = "sequential", "Bonferroni", "betting"
_LONGEST = 4  # A stream must be this many times the rows of one look, or a stop would not show.


def rows_to_stop(key: jax.Array, stream: Stream) -> float:
    init, update = swjax.sequential_test()
    state = init(key, stream.reference)
    for rows, x, y in stream.batches():
        if (state := update(state, x, y)).reject:
            return rows
    return np.inf


def medians(key: jax.Array, streams: list[Stream]) -> dict[str, float]:
    """The rows of both samples together that each method needs, and those of the streams."""
    half, bonferroni = fixed_looks(key, streams)
    found = {"rows": streams[0].size, "one look": half, "Bonferroni": bonferroni}
    if half * _LONGEST > found["rows"]:
        return found
    own = [rows_to_stop(jax.random.fold_in(key, k), stream) for k, stream in enumerate(streams)]
    bets = [betting.rows_to_stop(np.random.default_rng(k), s) for k, s in enumerate(streams)]
    return found | {"sequential": float(np.median(own)), "betting": float(np.median(bets))}


def on_change(key: jax.Array, name: str, trials: int) -> dict[str, float]:
    return medians(key, [of_change(name, np.random.default_rng(k)) for k in range(trials)])


def on_problem(key: jax.Array, number: int, trials: int) -> dict[str, object]:
    source, change, stream = of_problem(number)
    if stream is None:
        return {}
    streams = [stream.shuffled(np.random.default_rng([number, k])) for k in range(trials)]
    return {
        "source": source,
        "change": change,
        "columns": stream.x.shape[1],
        **medians(key, streams),
    }


def summarise(table: pd.DataFrame) -> dict[str, float]:
    """A method that never stops counts as infinite in medians, and as the stream's end in means."""
    found = {"problems": len(table)}
    for name in _RIVALS:
        found[name] = np.median(table[name] / table["one look"])
        found[f"{name} stops"] = np.isfinite(table[name]).mean()
    own, bets = (np.minimum(table[name], table.rows) for name in ("sequential", "betting"))
    found["over betting"] = np.exp(np.log(own / bets).mean())
    return {name: round(float(value), 2) for name, value in found.items()}


def main(run: Run) -> None:
    names, trials = run.choose((list(CHANGES), 101), quick=([*CHANGES][:1], 1))
    changes = pd.DataFrame([run.cell(on_change, name=name, trials=trials) for name in names], names)
    numbers = run.choose(range(150), quick=range(0), full=range(1000))
    found = [run.cell(on_problem, number=number, trials=7) for number in numbers]
    table = pd.DataFrame(found, columns=["source", "columns", *changes]).dropna()
    summary = {"rows a side": (changes / 2).round().to_dict("index"), "changes": summarise(changes)}
    if numbers:
        widths = pd.cut(table["columns"], [0, 3, 30, np.inf]).astype(str)
        summary |= {"problems": summarise(table)}
        for groups in table.source, widths:
            summary |= {str(name): summarise(own) for name, own in table.groupby(groups)}

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    ax, shown = figure.subplots(), table if numbers else changes
    for name in _RIVALS:
        ratios = np.sort(np.minimum(shown[name] / shown["one look"], 100))
        ax.step(ratios, np.arange(1, len(ratios) + 1) / len(ratios), where="post", label=name)
    ax.set(xlim=(0, 8), ylim=(0, 1), ylabel="share of the problems")
    ax.set_xlabel("median rows until it stops, over those at which one look has power 0.5")
    ax.grid(color="0.92")
    ax.legend()
    run.finish(figure, summary)
