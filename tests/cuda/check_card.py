"""The whole step, and what only the GPU's handlers do. It needs the plugin in emulated.py."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jaxlib import xla_client

from bench import suite
from bench.contenders.reference import reference_step
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends.native import calls, library
from tsallis_sparse.measure.race import disagreement
from tsallis_sparse.measure.rivals import Task
from tsallis_sparse.measure.workloads import Workload


@pytest.mark.parametrize(("features", "classes", "layers"), [(4, 4, 2), (17, 7, 2), (5, 3, 3)])
def test_the_step_matches_float64(features, classes, layers):
    graph = Workload(3000, features=features, classes=classes, degree_exponent=2.2, layers=layers)
    outcome = suite.looped(graph, "native").first_step()
    assert disagreement(outcome, reference_step(Task.of(graph.data(), graph))) < 1e-5


@pytest.mark.parametrize(("features", "classes"), [(17, 4), (4, 17)])
def test_rows_too_wide_for_the_registers_are_refused(features, classes):
    x = calls._in_blocks(np.ones((64, features), np.float32), 64)
    weights = np.ones((features, 8), np.float32), np.ones((8, classes), np.float32)
    with pytest.raises(Exception, match="too many features or classes"):
        calls.mlp_on_gpu(x, *weights, None).block_until_ready()


def test_auto_avoids_kernels_that_the_card_refuses(monkeypatch):
    kernels = library._load("cpu")
    card = SimpleNamespace(local_hardware_id=0, device_kind="Card")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [card])
    library._check_card(kernels)
    card.local_hardware_id = 1
    monkeypatch.setattr(library.Path, "glob", lambda *_: [kernels._name])
    with pytest.warns(Warning, match=r"does not run on this Card \(invalid device ordinal\)"):
        assert backends.choose_backend("auto", "gpu").name == "gather"


@pytest.mark.parametrize("name", library._HANDLERS["gpu"])
def test_xla_is_told_that_a_handler_may_join_a_cuda_graph(name):
    kernels = library._load("cpu")
    traits = kernels.traits_of(getattr(kernels, f"tsallis_sparse_{name}"))
    assert traits == xla_client.CustomCallTargetTraits.COMMAND_BUFFER_COMPATIBLE
