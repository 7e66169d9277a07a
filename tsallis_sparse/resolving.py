"""Completes the settings with what the methods and the engine offer. `--help` reads this file."""

import inspect
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from tsallis_sparse.architectures import find_architecture
from tsallis_sparse.engine import backends
from tsallis_sparse.methods import METHODS, find_method
from tsallis_sparse.settings import DECLARED, DEFAULTS, PRESETS, Settings, checked

Function = TypeVar("Function", bound=Callable[..., object])


def resolve(given: Mapping[str, object], usual_preset: str = "sbm") -> Settings:
    """Checked, and with every default filled in, so that equal runs have equal settings."""
    from tsallis_sparse.engine.devices import find_devices

    values = checked(given)
    preset = values.setdefault("preset", usual_preset)
    settings = Settings(**PRESETS[preset] | values)
    method = find_method(settings.method)
    q = method.starting_q(settings.q)
    if settings.loss is not None and method.own_loss:
        raise ValueError(f"method {method.name} has a loss of its own, and takes no other")
    if settings.balanced and (settings.loss is not None or not method.takes_balanced):
        raise ValueError("only the Tsallis loss can be balanced, and this run has another")
    if settings.split is not None and settings.train_count is not None:
        raise ValueError("give either a split or a number of training labels, not both")
    architecture = find_architecture(settings.architecture)
    if architecture.name != "gcn" and settings.shards > 1:
        raise ValueError(f"only gcn runs on several shards or hosts, and not {architecture}")
    if architecture.name != "gcn" and method.gcn_only:
        raise ValueError(
            f"method {method.name} answers with models of its own, so it takes no architecture "
            f"but gcn; for {architecture}, try adaptive-q"
        )
    is_constant = q == 1 and not (method.learns_q or method.adapts_q)  # Cross-entropy throughout.
    is_always_1 = is_constant and not method.takes_q
    balanced = method.adapts_q or (settings.balanced and not is_always_1)
    warmup = values.get("warmup", 0.0) if balanced else settings.warmup
    device = find_devices(settings.device, settings.shards)[0].platform
    return replace(
        settings,
        method=method,
        architecture=architecture,
        q=q,
        steps=values.get("steps") or method.own_steps(preset) or settings.steps,
        balanced=balanced,
        warmup=0.0 if is_constant or method.adapts_q else warmup,
        device=device,
        backend=backends.choose_backend(settings.backend, device).name,
    )


def help_text(name: str) -> str:
    text = DECLARED[name].help.replace("{methods}", ", ".join(METHODS))
    text = text.replace("{backends}", ", ".join(backends.CHOICES))
    return f"{text} (default: the preset's)" if name in PRESETS["sbm"] else text


def takes_settings(names: Collection[str]) -> Callable[[Function], Function]:
    """Spells out a function's `**settings` in its signature and its docstring."""

    def document(target: Function) -> Function:
        signature, keyword = inspect.signature(target), inspect.Parameter.KEYWORD_ONLY
        *own, _ = signature.parameters.values()
        added = [name for name in names if name not in signature.parameters]
        parameters = own + [inspect.Parameter(n, keyword, default=DEFAULTS[n]) for n in added]
        vars(target)["__signature__"] = signature.replace(parameters=parameters)
        lines = "\n".join(f"{name}: {help_text(name)}" for name in names)
        target.__doc__ = f"{inspect.getdoc(target)}\n\nSettings:\n{textwrap.indent(lines, '    ')}"
        return target

    return document
