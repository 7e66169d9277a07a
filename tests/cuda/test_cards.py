"""The error for a GPU that JAX cannot use, with a stand-in for nvidia-smi."""

from types import SimpleNamespace

import jax
import pytest

from tsallis_sparse.engine import cards
from tsallis_sparse.engine.devices import find_devices

NVIDIA_SMI = """#!/bin/sh
case "$1" in
  *=name,driver_version) echo "Card, {driver}";;
  *=compute_cap) echo "{capability}"; test -n "{capability}";;
esac
"""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    def no_gpu(_):
        raise RuntimeError("JAX's own words")

    def refusal(script, plugins=(13,), platforms=None, devices=no_gpu, device="gpu"):
        if script:
            (tmp_path / "nvidia-smi").write_text(script)
            (tmp_path / "nvidia-smi").chmod(0o755)
        installed = [f"jax_cuda{cuda}_plugin" for cuda in plugins]
        monkeypatch.setattr(cards, "find_spec", installed.__contains__)
        monkeypatch.setattr(jax, "devices", devices)
        before = jax.config.values["jax_platforms"]
        jax.config.update("jax_platforms", platforms)
        try:
            with pytest.raises(ValueError) as error:
                find_devices(device)
        finally:
            jax.config.update("jax_platforms", before)
        return str(error.value)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return refusal


@pytest.mark.parametrize(
    ("driver", "capability", "plugins", "cause", "extra"),
    [
        ("550.54.15", "8.0", [13], "550.54.15, and CUDA 13 needs 580", "[cuda12]"),
        ("579.99", "8.0", [], "579.99, and CUDA 13 needs 580", "[cuda12]"),
        ("580.65.06", "7.0", [13], "capability 7.0, and CUDA 13 needs 7.5", "[cuda12]"),
        ("580.65.06", "7.5", [], "no CUDA plugin", "[cuda]"),
        ("590.1", "12.0", [], "no CUDA plugin", "[cuda]"),
        ("470.82", "", [13], "470.82, and CUDA 12 needs 525", None),
        ("535.1", "3.7", [12], "capability 3.7, and CUDA 12 needs 5.2", None),
        ("550.54.15", "7.0", [12], "JAX's own words", None),
        ("580.65.06", "9.0", [13], "JAX's own words", None),
    ],
)
def test_the_cause_is_named(refusal, driver, capability, plugins, cause, extra):
    message = refusal(NVIDIA_SMI.format(driver=driver, capability=capability), plugins)
    assert cause in message
    assert extra in message if extra else "pip install" not in message


def test_a_missing_or_broken_driver_is_not_blamed_on_the_extra(refusal):
    assert refusal(None).endswith("nvidia-smi is missing, so install NVIDIA's driver")
    assert refusal("#!/bin/sh\necho version mismatch; exit 18").endswith("(version mismatch)")


def test_variables_that_hide_a_device_are_named(refusal, monkeypatch):
    good = NVIDIA_SMI.format(driver="580.1", capability="9.0")
    assert "JAX_PLATFORMS=cpu leaves the GPU out" in refusal(good, platforms="cpu")
    assert "JAX_PLATFORMS" not in refusal(good, platforms="cuda,cpu")
    assert "cannot start on the CPU" in refusal(good, platforms="cuda", device="cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES hides" in refusal(good)


def test_a_card_that_cuda_13_finds_but_cannot_compile_for(refusal):
    card = SimpleNamespace(platform="gpu", device_kind="V100", compute_capability="7.0")
    message = refusal(None, devices=lambda _: [card])
    assert "V100 has compute capability 7.0" in message and "[cuda12]" in message
