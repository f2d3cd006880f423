"""Pictures of results. This needs matplotlib, which the ``plot`` extra installs."""

from swjax.plot.charts import null_distribution, power_curve

__all__ = ["null_distribution", "power_curve"]
