import json
from pathlib import Path

import pytest

from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.study.traces import name_stages


@pytest.fixture
def trace():
    saved = json.loads(Path(__file__).with_name("gpu-trace.json").read_text())
    return saved["traceEvents"], "\n".join(saved["program"])


def test_kernels_count_once_under_their_innermost_stage(trace):
    events, program = trace
    found = {stage: 1e6 * seconds for stage, seconds in name_stages(events, program, "gpu").items()}
    expected = {"dense": 200, "sparse": 400, "loss": 50, "optimizer": 2.5, "other": 1}
    assert found == pytest.approx(expected | {"one pass": 0, "exchange": 0, "validation": 0})
    assert {"optimizer: loop_add_fusion", "cuLaunchKernel"} < {e.get("name") for e in events}


def test_a_branch_is_not_counted_beside_its_operations():
    program = "%cond.1 = (f32[]) conditional(%p, %a, %b)\n%dot.2 = f32[] dot(%a, %b)"
    events = [{"name": op, "dur": 1e6, "args": {"hlo_op": op}} for op in ("cond.1", "dot.2")]
    assert sum(name_stages(events, program, "cpu").values()) == pytest.approx(1)


def test_a_trace_of_the_host_alone_is_not_taken_for_the_card(trace):
    events, program = trace
    with pytest.warns(DoubtWarning, match="CUPTI"):
        found = name_stages([event for event in events if event.get("pid") != 1], program, "gpu")
    assert not any(found.values())
