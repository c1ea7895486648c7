import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nock.queues import CancelledError, FIFOQueue, OutOfRangeError, PaddingFIFOQueue, PriorityQueue, RandomShuffleQueue
from tests.builders import plain


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_closing_leaves_the_rest_to_be_taken():
    queue = FIFOQueue(10, np.int32, ())
    queue.enqueue_many([1, 2, 3, 4, 5])
    assert queue.dequeue_many(2).tolist() == [1, 2] and queue.dequeue_many(0).shape == (0,)
    queue.close()
    for attempt, error in (
        (lambda: queue.dequeue_many(4), OutOfRangeError),
        (lambda: queue.enqueue(6), CancelledError),
        (queue.close, CancelledError),
    ):
        with pytest.raises(error):
            attempt()
    assert queue.dequeue_up_to(4).tolist() == [3, 4, 5]
    with pytest.raises(OutOfRangeError):
        queue.dequeue()


def test_components_are_named_typed_and_shaped():
    queue = FIFOQueue(2, [np.int8, str], [(2,), ()], names=["x", "y"])
    for wrong in ({"x": [1], "y": "a"}, {"x": [1, 300], "y": "a"}, {"x": [1, 2], "y": 3}, {"x": [1, 2]}):
        with pytest.raises(ValueError):
            queue.enqueue(wrong)
    queue.enqueue({"x": [1, 2], "y": "a"})
    assert plain(queue.dequeue()) == {"x": [1, 2], "y": "a"}


def test_a_timeout_loses_nothing():
    queue = FIFOQueue(2, int, ())
    queue.enqueue_many([1, 2])
    for attempt in (lambda: queue.enqueue(3, timeout=0.01), lambda: queue.dequeue_many(3, timeout=0.01)):
        with pytest.raises(TimeoutError):
            attempt()
    assert queue.dequeue_many(2).tolist() == [1, 2]


@pytest.mark.parametrize("cancel", [False, True])
def test_a_waiting_enqueue_finishes_after_close_unless_cancelled(cancel):
    queue = FIFOQueue(1, int, ())
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(queue.enqueue_many, [1, 2, 3])
        until(queue.size)
        queue.close(cancel_pending_enqueues=cancel)
        assert plain(queue) == ([1] if cancel else [1, 2, 3])
        assert isinstance(waiting.exception(10), CancelledError if cancel else type(None))


def test_padding_and_priority():
    padding, priority = PaddingFIFOQueue(5, np.int32, (None,)), PriorityQueue(5, [str], [()])
    padding.enqueue([1]), padding.enqueue([2, 3, 4])
    assert padding.dequeue_many(2).tolist() == [[1, 0, 0], [2, 3, 4]]
    priority.enqueue_many(([3, 1, 2, -5], list("abcd")))
    priority.close()
    assert plain(priority.dequeue_up_to(9)) == [[-5, 1, 2, 3], list("dbca")]


def test_a_shuffle_queue_keeps_its_floor_until_closed_and_repeats_for_a_seed():
    def drained(seed):
        queue = RandomShuffleQueue(30, 5, int, (), seed=seed)
        queue.enqueue_many(range(20))
        first = queue.dequeue_many(15).tolist()
        with pytest.raises(TimeoutError):
            queue.dequeue(timeout=0)
        queue.close()
        return first + plain(queue)

    assert drained(1) == drained(1) != drained(2) and sorted(drained(1)) == list(range(20))


@pytest.mark.parametrize("queue", [FIFOQueue(3, int, ()), RandomShuffleQueue(9, 2, int, ())], ids=str)
def test_many_producers_and_consumers_pass_each_element_once(queue):
    with ThreadPoolExecutor(7) as pool:
        consumers = [pool.submit(plain, queue.as_dataset().batch(5).prefetch(2).unbatch()) for _ in range(3)]
        list(pool.map(queue.enqueue_many, np.arange(2000).reshape(40, 50)))
        queue.close()
        assert sorted(number for consumer in consumers for number in consumer.result(20)) == list(range(2000))


def test_leaving_a_loop_over_an_open_queue_does_not_hang():
    queue = FIFOQueue(3, int, ())
    queue.enqueue(1)
    assert next(iter(queue.as_dataset().prefetch(2))) == 1
    assert not [thread for thread in threading.enumerate() if thread.name == "nock-prefetch"]


@pytest.mark.parametrize("options", [{"num_workers": 2}, {"vectorized": True}, {"num_workers": 2, "processes": True}])
def test_a_map_gives_what_a_queue_holds_without_waiting_for_more(options):
    queue = FIFOQueue(9, np.int32, ())
    results = iter(queue.as_dataset().map(lambda x: x + 1, **options))
    for number in range(5):
        queue.enqueue(number)
        assert next(results) == number + 1
    results.close()
