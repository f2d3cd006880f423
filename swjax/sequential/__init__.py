"""A test that may be looked at after every batch."""

from swjax.sequential.algorithm import SequentialTest, sequential_test
from swjax.sequential.state import SequentialState

__all__ = ["SequentialState", "SequentialTest", "sequential_test"]
