import ast
import itertools
import time

import pytest

from bench.worker import ROOT, Worker, WorkerError
from tsallis_sparse.engine.timing import alternate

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


def test_contenders_take_turns_so_that_a_drift_cancels():
    clock = itertools.count().__next__
    assert alternate([clock, clock], rounds=2) == [[2, 3], [5, 4]]


def test_what_measures_older_commits_imports_only_the_public_interface():
    others = ["gate/probe.py", *(f"contenders/{n}.py" for n in ("problem", "slices", "in_jax"))]
    for path in [*ROOT.glob("bench/*.py"), *(ROOT / "bench" / name for name in others)]:
        for statement in ast.parse(path.read_bytes()).body:
            if isinstance(statement, ast.ImportFrom):
                assert not statement.module.startswith(("tsallis_sparse", "jaxtyping")), path
