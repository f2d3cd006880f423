"""List the experiments, or run some of them."""

import argparse
import importlib
from pathlib import Path

import matplotlib

from experiments.runner import Run

# Each name's module has `main(run)`, and a docstring whose first line describes it.
GROUPS = {
    "paper": {
        "figure1": "paper.figure1",
        "figure2": "paper.figure2",
        "figure3": "paper.figure3",
        "figure4": "paper.figure4",
        "figure5": "paper.figure5",
        "figure6": "paper.figure6",
        "table1": "paper.table1",
        "rate": "paper.rate",
    },
    "adaptive": {
        "adaptive_generated": "adaptive.generated",
        "adaptive_published": "adaptive.published",
        "adaptive_power": "adaptive.power",
        "adaptive_level": "adaptive.level",
        "adaptive_speed": "adaptive.speed",
        "adaptive_explains": "adaptive.explanations",
    },
    "tables": {
        "compare": "tables.groups",
        "feature_tests": "tables.columns",
        "report_intervals": "tables.differences",
        "report_naming": "tables.naming",
    },
    "effects": {
        "interval": "effects.interval",
        "separability": "effects.separation",
        "closer": "effects.relative",
        "fit_interval": "effects.fitting",
    },
    "checks": {
        "posteriors": "checks.posteriors",
        "weighted": "checks.weighted",
        "copying": "checks.copying",
    },
    "sequential": {
        "sequential_level": "sequential.level",
        "sequential_stopping": "sequential.stopping",
    },
    "designs": {
        "design_power": "designs.power",
        "design_matching": "designs.matching",
        "design_serial": "designs.serial",
        "design_speed": "designs.speed",
    },
    "benchmarks": {
        "functions": "benchmarks.functions",
        "sizes": "benchmarks.sizes",
        "first_call": "benchmarks.first_call",
        "speed": "benchmarks.speed",
        "scaling": "benchmarks.scaling",
        "directions": "benchmarks.directions",
        "training": "training",
        "accelerator": "benchmarks.accelerator",
    },
    "smooth": {
        "smooth_accuracy": "smooth.accuracy",
        "smooth_bounds": "smooth.bounds",
        "smooth_speed": "smooth.speed",
        "smooth_rate": "smooth.rate",
        "smooth_bootstrap": "smooth.bootstrap",
        "smooth_small_samples": "smooth.small_samples",
        "smooth_power": "smooth.power",
        "smooth_coverage": "smooth.coverage",
        "smooth_fit": "smooth.fit",
    },
}
MODULES = {name: f"experiments.{m}" for group in GROUPS.values() for name, m in group.items()}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="experiments", description=__doc__)
    parser.add_argument("names", nargs="*", help="experiments, groups, or `all`; none lists them")
    sizes = parser.add_mutually_exclusive_group()
    for size, text in ("quick", "tiny sizes, to check the code"), ("full", "the largest sizes"):
        sizes.add_argument(f"--{size}", dest="size", action="store_const", const=size, help=text)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    parser.add_argument("--fresh", action="store_true", help="ignore saved cells")
    options = parser.parse_args(arguments)

    choices = {"all": list(MODULES), **GROUPS, **{name: [name] for name in MODULES}}
    unknown = [name for name in options.names if name not in choices]
    if unknown:
        parser.error(f"unknown experiment {unknown[0]!r}; choose from {', '.join(choices)}")
    matplotlib.use("Agg")
    if not options.names:
        list_experiments()
    for name in dict.fromkeys(name for choice in options.names for name in choices[choice]):
        run = Run(name, options.out, options.size or "default", options.seed, options.fresh)
        importlib.import_module(MODULES[name]).main(run)


def list_experiments() -> None:
    for group, names in GROUPS.items():
        print(group)
        for name in names:
            summary = str(importlib.import_module(MODULES[name]).__doc__).splitlines()[0]
            print(f"  {name:22}{summary}")


if __name__ == "__main__":
    main()
