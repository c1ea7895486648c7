"""A hint to the memory allocator, for loops that make and drop arrays of some megabytes."""

import functools

import numpy as np


@functools.cache
def keep_freed_blocks() -> None:
    """glibc keeps up to twice the largest block it has seen freed, and returns the rest of the heap to the system.

    Without this, each step's arrays would be faulted in again, which can double its time. The block is never touched.
    """
    np.empty(31 << 20, np.uint8)
