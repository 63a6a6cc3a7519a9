"""Garbage collector settings for code that allocates many objects and no reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Young objects are still collected, but those that survive are not scanned again.
_GC_THRESHOLDS = 100_000, 1_000


@contextmanager
def reduce_gc_frequency() -> Iterator[None]:
    """Raise the garbage collector's threshold in the block, since each collection scans all
    records.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
