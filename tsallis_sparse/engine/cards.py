"""The NVIDIA card as its driver sees it, and why JAX cannot use it."""

import os
import subprocess
from importlib.util import find_spec
from typing import NamedTuple


class _Cuda(NamedTuple):
    extra: str
    driver: int  # The oldest that JAX supports.
    capability: float


_CUDA = {12: _Cuda("cuda12", 525, 5.2), 13: _Cuda("cuda", 580, 7.5)}


class Card(NamedTuple):
    name: str
    driver: str
    capability: float | None


def find_card() -> Card:
    """The first one. An OSError says why there is none."""
    name, driver = _ask("name,driver_version").split(", ")[:2]
    try:
        return Card(name, driver, float(_ask("compute_cap")))
    except (OSError, ValueError):  # An old driver does not know the field.
        return Card(name, driver, None)


def _ask(fields: str) -> str:
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True)
    except OSError as error:
        raise OSError("nvidia-smi is missing, so install NVIDIA's driver") from error
    answer = (done.stdout.strip() or done.stderr.strip()).partition("\n")[0]
    if done.returncode or answer.count(", ") < fields.count(","):
        raise OSError(f"nvidia-smi finds no card ({answer or 'it prints nothing'})")
    return answer


def why_no_gpu(platforms: str | None) -> list[str]:
    """Every cause that can be seen, each with its way out. `platforms` is JAX's setting."""
    causes = []
    try:
        causes += _wrong_plugin(find_card())
    except OSError as error:
        causes.append(str(error))
    if platforms and not {"cuda", "gpu"} & set(platforms.split(",")):
        causes.append(f"JAX_PLATFORMS={platforms} leaves the GPU out, so unset it")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        causes.append("CUDA_VISIBLE_DEVICES hides every card, so unset it")
    return causes


def refuse_old_card(name: str, capability: str) -> None:
    """With a new driver, CUDA 13 finds a card that it cannot compile for."""
    if _plugins() == [13] and float(capability) < _CUDA[13].capability:
        raise ValueError(f"{_too_old(name, float(capability), 13)}, so {_how_to_install(12)}")


def _wrong_plugin(card: Card) -> list[str]:
    if lacks := _lacks(card, 12):
        return [lacks]
    if (lacks := _lacks(card, 13)) and _plugins() != [12]:
        return [f"{lacks}, so {_how_to_install(12)}"]
    if not _plugins():
        return [f"JAX has no CUDA plugin, so {_how_to_install(13)}"]
    return []


def _lacks(card: Card, cuda: int) -> str | None:
    needs, major = _CUDA[cuda], card.driver.partition(".")[0]
    if card.capability is not None and card.capability < needs.capability:
        return _too_old(card.name, card.capability, cuda)
    if major.isdigit() and int(major) < needs.driver:
        return f"the driver is {card.driver}, and CUDA {cuda} needs {needs.driver} or newer"
    return None


def _too_old(name: str, capability: float, cuda: int) -> str:
    needed = _CUDA[cuda].capability
    return f"the {name} has compute capability {capability}, and CUDA {cuda} needs {needed} or more"


def _plugins() -> list[int]:
    return [cuda for cuda in _CUDA if find_spec(f"jax_cuda{cuda}_plugin")]


def _how_to_install(cuda: int) -> str:
    where = " in a fresh environment" if _plugins() else ""
    return (
        f'use CUDA {cuda}: pip install ".[{_CUDA[cuda].extra}]"{where}, '
        f"or make env DEVICE=gpu CUDA={cuda}"
    )
