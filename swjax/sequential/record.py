"""What a sequential test holds between looks. Every array here is part of the saved format."""

from typing import NamedTuple

import jax

from swjax.core.numerics import Array
from swjax.inputs.encoding.schema import Schema
from swjax.sequential.bets import Bets
from swjax.sequential.evidence import Sums, Total
from swjax.sequential.heaping import Heaping
from swjax.sequential.history import History
from swjax.sequential.overlap import Overlap
from swjax.sequential.scales import Units
from swjax.sequential.views import Views


@jax.tree_util.register_static
class Level(float):
    """An alpha that stays Python's when it passes through ``jit``."""


class Fitted(NamedTuple):
    """All that comes from the reference rows."""

    units: Units
    views: Views
    bets: Bets
    overlap: Overlap
    heaping: Heaping


class Record(NamedTuple):
    """The fields of ``SequentialState``."""

    pvalue: Array
    evalue: Array
    reject: Array
    n: Array
    m: Array
    looks: Array
    overlaps: Array
    view_pvalues: dict[str, Array]
    feature_pvalues: Array
    history: History
    total: Total[Sums]
    recent: Array
    fitted: Fitted
    schema: Schema
    alpha: Level
