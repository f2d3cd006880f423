"""The progress bar of a long plain call."""

from tqdm.auto import tqdm


def progress_bar(total: float, unit: str, description: str | None = None) -> tqdm:
    # `disable=None` hides the bar from pipes and logs, and `delay` from short runs.
    return tqdm(total=total, unit=unit, desc=description, disable=None, delay=2, leave=False)
