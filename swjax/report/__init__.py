"""What changed and by how much: the record that a result carries, and the words made from it."""

from swjax.report.describe import describe
from swjax.report.record import Report, Texts
from swjax.report.reported import Reported
from swjax.report.study import Study

__all__ = ["Report", "Reported", "Study", "Texts", "describe"]
