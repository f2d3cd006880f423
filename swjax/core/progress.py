"""The progress bar of a long eager call."""

from contextlib import closing
from time import monotonic

from tqdm.auto import tqdm

_SECONDS_UNSEEN = 2


class Progress:
    """A count that gets a bar once the run proves long. In a notebook, each bar leaves widgets."""

    def __init__(self, total: float, unit: str, description: str | None) -> None:
        self._options = {"total": total, "unit": unit, "desc": description}
        self._start, self._done = monotonic(), 0
        self._bar: tqdm | None = None

    def update(self, count: int = 1) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif monotonic() - self._start >= _SECONDS_UNSEEN:
            # `disable=None` hides the bar from pipes and logs.
            self._bar = tqdm(initial=self._done, disable=None, leave=False, **self._options)

    def close(self) -> None:
        if self._bar is not None:
            # A notebook keeps a bar that ends short of its total, and paints it red.
            self._bar.total = self._bar.n
            self._bar.close()


def progress_bar(total: float, unit: str, description: str | None = None) -> closing[Progress]:
    return closing(Progress(total, unit, description))
