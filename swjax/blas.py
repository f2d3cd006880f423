"""Keep NumPy's matrix products from taking cores that compiled code is about to need."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_limiting = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """After a product, BLAS's other threads spin for longer than a small test takes."""
    with ExitStack() as stack:
        # The limit is the whole process's, so a second caller would "restore" the first one's.
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield
