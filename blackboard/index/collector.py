"""Holding off Python's cycle collector for one batch.

A batch makes thousands of objects that live just long enough to provoke full collections, which
would take a third of a bulk load's time. They hold no cycles, so they go as it ends.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
