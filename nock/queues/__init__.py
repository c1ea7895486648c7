"""TensorFlow's queues, for threads. `queue.as_dataset()` feeds a pipeline."""

from nock.queues.fifo import CancelledError, FIFOQueue, OutOfRangeError
from nock.queues.variants import PaddingFIFOQueue, PriorityQueue, RandomShuffleQueue

__all__ = ["CancelledError", "FIFOQueue", "OutOfRangeError", "PaddingFIFOQueue", "PriorityQueue", "RandomShuffleQueue"]
