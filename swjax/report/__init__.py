"""What changed and by how much: the record that a result carries, and the tables made from it."""

from swjax.report.record import (
    Findings,
    Report,
    Slice,
    Texts,
    describe,
    leading_view,
    name_of_group,
)
from swjax.report.reported import Reported

__all__ = [
    "Findings",
    "Report",
    "Reported",
    "Slice",
    "Texts",
    "describe",
    "leading_view",
    "name_of_group",
]
