import itertools
import time

import pytest

from bench.race import alternate
from bench.worker import Worker, WorkerError

SERVED = """
import sys, time
def count(ending):
    print("chatter")
    yield 1
    yield 2
    if ending == "crash":
        sys.exit("last words")
    time.sleep(600 * (ending == "hang"))
"""


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "served.py").write_text(SERVED)
    with Worker("served", {"PYTHONPATH": str(tmp_path)}) as worker:
        yield worker


def test_a_stream_keeps_what_came_before_a_crash(worker):
    assert list(worker.stream("count", "return")) == [1, 2]
    received = []
    with pytest.raises(WorkerError, match="last words"):
        received += worker.stream("count", "crash")
    assert received == [1, 2]


def test_a_hang_ends_at_the_deadline(worker):
    stream = worker.stream("count", "hang")
    assert [next(stream), next(stream)] == [1, 2]
    worker._deadline = time.monotonic()
    with pytest.raises(TimeoutError):
        next(stream)


def test_contenders_take_turns_so_that_a_drift_cancels():
    clock = itertools.count().__next__
    assert alternate([clock, clock], rounds=2) == [[2, 3], [5, 4]]
