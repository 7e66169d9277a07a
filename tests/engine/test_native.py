import json
import os
import platform
import subprocess
import sys

import jax
import numpy as np
import pytest

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.native import library

FITS = """
import hashlib, json, os, sys
if sys.argv[1:]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import tsallis_sparse as ts
from tsallis_sparse.engine.backends.native.library import instruction_set
data = ts.sbm(30_000, features=5, classes=7, degree_exponent=2.5)
wide = ts.Dataset(data.adjacency, None, data.labels, data.train_mask)
fits = [ts.fit(d, preset="noisygl", hidden=41, steps=3, backend="native") for d in (data, wide)]
fits.append(ts.fit(wide, "adaptive-q", preset="noisygl", steps=6, backend="native"))
os.environ["TSALLIS_SPARSE_ONE_PASS"] = "1"
fits.append(ts.fit(data, "adaptive-q", hidden=41, steps=6, backend="native"))
bits = hashlib.sha256(b"".join(fit.probabilities.tobytes() for fit in fits)).hexdigest()
print(json.dumps([instruction_set(), bits, [fit.probabilities[:200].tolist() for fit in fits]]))
"""


def fits(*arguments, **variables):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    return json.loads(
        subprocess.check_output([sys.executable, "-c", FITS, *arguments], env=environment)
    )


@pytest.mark.usefixtures("native")
@pytest.mark.skipif(sys.platform != "linux", reason="it sets the processor affinity")
def test_the_same_bits_at_any_thread_count_and_the_same_values_on_any_instruction_set():
    _, bits, values = fits()
    assert fits("one core")[1] == bits
    assert fits(PJRT_NPROC="7")[1] == bits
    for limit in ("portable", "avx2") if platform.machine() == "x86_64" else ():
        name, _, limited = fits(TSALLIS_SPARSE_ISA=limit)
        assert name in (limit, "portable")
        assert_close(limited, np.array(values), 1e-4)


@pytest.fixture
def not_built(monkeypatch, tmp_path):
    monkeypatch.setattr("tsallis_sparse.engine.backends.native.__path__", [str(tmp_path)])
    monkeypatch.setattr(library, "_load", library._load.__wrapped__)
    backends._fastest.cache_clear()
    yield
    backends._fastest.cache_clear()


def test_without_the_kernels(not_built, recwarn):
    data = ts.sbm(40)
    assert [ts.prepare(data, device="cpu").backend for _ in range(2)] == ["segment"] * 2
    assert sum("slower back end segment" in str(warning.message) for warning in recwarn) == 1
    with pytest.raises(ValueError, match=r"install a C\+\+17 compiler"):
        ts.fit(data, backend="native", device="cpu")


@pytest.mark.parametrize("features", [5, 130])
def test_the_fused_stages_have_a_gradient_in_every_real_operand(native, features):
    kernels, random = backends.choose_backend("native", "cpu"), np.random.default_rng(0)
    x, w1, w2 = (
        random.standard_normal(s, np.float32) for s in [(128, features), (features, 20), (20, 3)]
    )
    scale, labels = random.uniform(1, 2, (128, 1)).astype(np.float32), np.int32(np.arange(128) % 3)

    def gradients(stages, x):
        def loss(x, scale):
            return stages.mean_loss(stages.mlp(x, w1, w2, None), scale, labels, np.float32(0.5))

        with jax.default_device(jax.devices("cpu")[0]):
            return jax.jit(jax.grad(loss, (0, 1)))(x, scale)

    fused, plain = gradients(kernels, kernels.pack(x, 128, 20, 3)), gradients(dense, x)
    assert_close(fused[0], kernels.pack(np.asarray(plain[0]), 128, 20, 3), 1e-4)
    assert_close(fused[1], np.asarray(plain[1]), 1e-4)
