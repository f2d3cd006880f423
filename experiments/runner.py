"""Run one experiment as cells that are saved as they finish, so that a run can resume."""

import hashlib
import json
import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import swjax

Setting = TypeVar("Setting")


def source_digest(*packages: Path) -> str:
    """A hash of the names and contents of the packages' Python files, wherever they lie."""
    files = {
        path.relative_to(package.parent).as_posix(): path.read_text("utf-8")
        for package in packages
        for path in package.rglob("*.py")
    }
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:20]


# Taken at import, so that an edit during a long run is not credited with the old code's cells.
SOURCE = source_digest(Path(swjax.__file__).parent, Path(__file__).parent)


def environment() -> dict[str, Any]:
    """Everything beside an experiment's settings that its numbers depend on."""
    return {
        "versions": {name: version(name) for name in ("swjax", "jax", "jaxlib", "numpy", "scipy")},
        "source": SOURCE,
        "python": platform.python_version(),
        "device": jax.devices()[0].device_kind,
        "num_devices": jax.device_count(),
        "x64": bool(jax.config.read("jax_enable_x64")),
    }


@dataclass
class Run:
    """One run of one experiment.

    Attributes:
        name: The experiment.
        folder: Where its numbers, figures and finished cells go.
        size: "quick", "default", or "full" for the sizes that take hours on a CPU.
        seed: The seed of the key that every cell gets.
        fresh: Whether to compute again the cells that are already saved.
    """

    name: str
    folder: Path
    size: str = "default"
    seed: int = 0
    fresh: bool = False
    cells: list[dict[str, Any]] = field(default_factory=list)

    def choose(self, default: Setting, *, quick: Setting, full: Setting | None = None) -> Setting:
        """The value of a setting at this run's size."""
        chosen = {"quick": quick, "default": default, "full": full}[self.size]
        return default if chosen is None else chosen

    def cell(self, compute: Callable[..., Any], **settings: Any) -> Any:
        """``compute(key, **settings)`` as plain JSON values, read back if it is already saved.

        ``compute`` must get all that varies through ``settings``, since they name the saved file.
        """
        described = {"cell": compute.__name__, "settings": settings}
        identity = json.dumps([described, self.seed, environment()], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()[:20]
        path = self.folder / "cells" / self.name / f"{digest}.json"
        if self.fresh or not path.exists():
            print(f"{self.name}: {compute.__name__} {json.dumps(settings)}", flush=True)
            _write_json(path, compute(jax.random.key(self.seed), **settings))
        value = json.loads(path.read_text())
        self.cells.append({**described, "value": value})
        return value

    def finish(self, figure: Figure, summary: Any = None) -> None:
        """Write the figure, and the numbers with the seed, the versions and the device."""
        header = {"experiment": self.name, "size": self.size, "seed": self.seed, **environment()}
        stem = self.name if self.size == "default" else f"{self.name}_{self.size}"
        _write_json(
            self.folder / f"{stem}.json", {**header, "summary": summary, "cells": self.cells}
        )
        figure.savefig(self.folder / f"{stem}.png", dpi=110)
        plt.close(figure)
        if self.size != "quick":  # many experiments compile hundreds of shapes, and they add up
            jax.clear_caches()
        if summary is not None:
            print(json.dumps(summary, indent=1, default=_plain))
        print(f"Wrote {self.folder / stem}.json and .png")


def _write_json(path: Path, value: Any) -> None:
    # An interruption must leave either the whole file or none.
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, default=_plain))
    partial.replace(path)


def _plain(value: Any) -> Any:
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        raise TypeError(f"A cell cannot hold a {type(value).__name__}.")
    return np.asarray(value).tolist()
