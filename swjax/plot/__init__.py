"""Pictures of results. This needs matplotlib, which the ``plot`` extra installs."""

from swjax.plot.charts import null_distribution, power_curve
from swjax.plot.posteriors import calibration
from swjax.plot.sequences import evidence
from swjax.plot.sheet import differences

__all__ = ["calibration", "differences", "evidence", "null_distribution", "power_curve"]
