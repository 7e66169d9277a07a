import signal
import subprocess
import sys
import time

import psutil
import pytest

from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.measure.worker import OUT_OF_MEMORY, Worker, WorkerError

SERVED = """
import sys, time
def count(ending):
    print("chatter")
    yield 1
    yield 2
    if ending == "crash":
        sys.exit("last words")
    if ending == "hang":
        time.sleep(600)

def doubt():
    import warnings
    from tsallis_sparse._util.messages import warn
    warn("ours")
    warnings.warn(type("Unknown", (RuntimeWarning,), {})("theirs"))
"""
PARENT = """
from tsallis_sparse.measure.worker import Worker
worker = Worker("builtins")
worker.call("int")
worker.send("sum", range(10**15))
print(flush=True)
worker.receive()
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
    worker.deadline = time.monotonic()
    with pytest.raises(TimeoutError):
        next(stream)


def test_its_warnings_are_given_again(worker):
    with pytest.warns(UserWarning) as said:
        worker.call("doubt")
    assert [(w.category, str(w.message)) for w in said] == [
        (DoubtWarning, "ours"),
        (UserWarning, "theirs"),
    ]


def test_it_is_ended_before_the_memory_runs_out():
    with (
        Worker("time", has_room=lambda: False) as worker,
        pytest.raises(WorkerError, match=OUT_OF_MEMORY),
    ):
        worker.call("sleep", 600)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_it_does_not_outlive_its_parent_even_while_it_holds_the_interpreter(ending):
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        parent.send_signal(ending)
    try:
        for _ in range(300):
            if child.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.1)
        child.kill()
        pytest.fail("the worker lives on")
    except psutil.NoSuchProcess:
        assert not child.is_running()
