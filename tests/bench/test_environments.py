"""What asv and make would install, for each Python and device."""

import os
import shutil
import subprocess
import tomllib

import pytest
from asv import config, environment
from asv.machine import Machine

from bench import gpu_machine
from bench.releases import ROOT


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


def test_asv_needs_a_card_only_when_it_measures(monkeypatch, tmp_path):
    monkeypatch.setattr(Machine, "load", Machine.load)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (driver := tmp_path / "nvidia-smi").write_text("#!/bin/sh\nexit 1\n")
    driver.chmod(0o755)
    gpu_machine.setup()
    with pytest.raises(SystemExit, match="needs an NVIDIA GPU"):
        Machine.load(interactive=True)
    driver.write_text("#!/bin/sh\necho 'NVIDIA T4, 580.1'\n")
    assert Machine.load(interactive=True).machine == "NVIDIA-T4-driver-580.1"


def test_every_lower_bound_is_tested(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / ".venv-lowest/bin").mkdir(parents=True)
    for name in ("pip", "pytest"):
        (tmp_path / ".venv-lowest/bin" / name).symlink_to(shutil.which("true"))
    subprocess.run(["make", "--file", ROOT / "Makefile", "test-lowest"], cwd=tmp_path, check=True)
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = [need.replace(">=", "==") for need in needs if ">=" in need]
    assert (tmp_path / ".venv-lowest/bounds.txt").read_text().splitlines() == pins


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


@pytest.mark.parametrize(
    "goals", ["env gpu", "gpu env", "-j env kernels gpu", "-j gpu kernels env", "gpu baseline"]
)
def test_the_first_run_uses_the_environment_that_it_creates(commands, goals):
    lines = commands(*goals.split(), "DEVICE=gpu").splitlines()
    run = lines.index(".venv-gpu/bin/python -m bench.gpu ")
    assert lines.index("touch .venv-gpu/.installed") < run
    assert not any("cmake" in line for line in lines[run:])
    assert not any("python3 -c" in line for line in lines)


def test_a_plain_copy_creates_no_environment(commands):
    printed = commands("-j", "gpu", "kernels", "DEVICE=gpu")
    assert "venv" not in printed and "python3 -m bench.gpu \n" in printed


def test_cuda_12_has_its_own_extra_and_environment(commands):
    printed = commands("env", "kernels", "gpu", "DEVICE=gpu", "CUDA=12")
    assert 'CUDA=0 .venv-gpu12/bin/pip install --quiet --editable ".[dev,cuda12]"' in printed
    assert ".venv-gpu/" not in printed and "python3 -m bench" not in printed
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert extras["cuda12"] == [each.replace("cuda13", "cuda12") for each in extras["cuda"]]
