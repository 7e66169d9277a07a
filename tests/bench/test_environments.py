"""What asv and make would install, for each Python and device."""

import subprocess
import tomllib

import pytest
from asv import config, environment

from bench.worker import ROOT


@pytest.mark.parametrize(
    ("file", "pins"),
    [
        ("asv.conf.json", {"3.11": "0.10.2", "3.14": "0.10.2", "3.15": "0.11.2"}),
        ("asv.gpu.conf.json", {"3.11": "0.10.2", "3.12": "0.11.2", "3.15": "0.11.2"}),
    ],
)
def test_each_python_gets_one_jax_that_it_can_install(file, pins):
    settings = config.Config.load(ROOT / file)
    for python, pin in pins.items():
        matrix = environment.iter_matrix("virtualenv", [python], settings)
        assert [entry["req", "jax"] for entry in matrix] == [pin]


def test_asv_finds_no_marker_to_ignore():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert ";" not in "".join(project["build-system"]["requires"])


@pytest.fixture
def commands(tmp_path):
    """What make would run in a clone that has only `.venv`."""
    for name in ("pyproject.toml", ".venv/.installed"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    command = ["make", "--dry-run", "--no-print-directory", "--file", ROOT / "Makefile"]
    return lambda *goal: subprocess.check_output(
        [*command, "PYTHON=python3", "ARGS=", *goal], cwd=tmp_path, text=True
    )


def test_the_gpu_never_gets_the_environment_of_the_cpu(commands):
    baseline = commands("baseline", "DEVICE=gpu")
    assert 'CUDA=1 .venv-gpu/bin/pip install --quiet --editable ".[dev,cuda]"' in baseline
    assert ".venv/" not in baseline + commands("kernels", "gpu")
    assert commands("gpu", "ARGS=--device cpu").startswith(".venv/bin/python")
