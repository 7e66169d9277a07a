"""Names for users' own functions, and digests that change whenever their behaviour may."""

import hashlib
import inspect
import pickle
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tsallis_sparse._util.memory import TooLargeError

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def name_of(function: object) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def load_function(name: str) -> Callable[..., Any]:
    """From "FILE.py:FUNCTION"."""
    file, _, function = name.rpartition(":")
    if not Path(file).is_file():
        raise ValueError(f"there is no file {file}, for {name}")
    if not callable(found := getattr(load_module(file), function, None)):
        raise ValueError(f"{file} has no function {function}")
    return found


def load_module(file: str) -> ModuleType:
    """The file imports as a script would, from its own folder too."""
    sys.path.insert(0, str(Path(file).resolve().parent))
    spec = spec_from_file_location(f"users_{Path(file).stem}", file)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    # Not by its cached bytecode, which misses an edit of the same length within a second.
    exec(compile(Path(file).read_bytes(), str(spec.origin), "exec"), vars(module))
    return module


@contextmanager
def blaming_code(what: str, *passed_on: type[Exception]) -> Iterator[None]:
    """A fault in a user's code becomes one message, with the last of their lines that ran."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (MemoryError, TooLargeError, *passed_on)):
            raise
        ours, frames = (
            (str(Path(__file__).parents[1]), "<"),
            traceback.extract_tb(error.__traceback__),
        )
        own = [f for f in frames if not (_is_installed(f.filename) or f.filename.startswith(ours))]
        place = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{what} failed{place}: {type(error).__name__}: {cause}") from error


def names_function(given: object) -> bool:
    """Whether it has the form FILE.py:FUNCTION."""
    file, _, function = given.rpartition(":") if isinstance(given, str) else ("", "", "")
    return file.endswith(".py") and function.isidentifier()


def named(name: str, function: Callable[..., object]) -> Callable[..., object]:
    renamed = partial(function)
    vars(renamed)["__name__"] = name
    return renamed


def plain_values(function: object) -> dict[str, object]:
    """The numbers and texts bound into it, which tell a reader two of one name apart."""
    values: dict[str, object] = {}
    if isinstance(function, partial):
        values = plain_values(function.func) | function.keywords
    elif isinstance(function, FunctionType):
        parameters = inspect.signature(function).parameters
        values = {name: parameter.default for name, parameter in parameters.items()}
        values |= inspect.getclosurevars(function).nonlocals
    elif hasattr(function, "__dict__"):
        values = vars(function)
    return {k: v for k, v in values.items() if isinstance(v, int | float | str) and k[0] != "_"}


def source_digest(function: object) -> str:
    """Of its code and all that it refers to, down to installed libraries, which go by name."""
    digest = hashlib.sha256()
    for part in _parts(function, {}):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:8]


def _parts(value: object, seen: dict[int, object]) -> Iterator[bytes]:
    if value is None or isinstance(value, int | float | str | bytes):
        yield repr(value).encode()
    elif id(value) not in seen:
        seen[id(value)] = value  # Kept alive, so that its id is not used again.
        if (members := _members(value)) is None:
            yield _pickled(value)
        for member in members or ():
            yield from _parts(member, seen)
        yield b"end"


def _members(value: object) -> list[object] | None:
    """What a value is made of, or None where that is not for us to look into."""
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, list | tuple | set | frozenset):
        return list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, FunctionType) and _is_ours(value) and not value.__closure__:
        return [value.__module__, value.__qualname__]  # Pickle cannot find a method's by that name.
    if not _is_users(value):
        return [value.__name__] if isinstance(value, ModuleType) else None
    if isinstance(value, FunctionType):
        names = list(_names_in(value.__code__))
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in names] + captured
        modules = [each for each in used if isinstance(each, ModuleType) and _is_users(each)]
        used += [getattr(module, name, None) for module in modules for name in names]
        used += [vars(each).get("__init__") for each in used if _is_users_class(each)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *used]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        own = {k: v for k, v in vars(value).items() if k == "__call__" or not k.startswith("__")}
        own.pop("_abc_impl", None)  # An abstract class's cache, which differs in every process.
        return [value.__bases__, own]
    return [type(value), vars(value)] if hasattr(value, "__dict__") else None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_users(value: object) -> bool:
    if isinstance(value, FunctionType):
        return not _is_installed(value.__code__.co_filename) and not _is_ours(value)
    module = inspect.getmodule(value) or inspect.getmodule(type(value))
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return file is not None and not _is_installed(file) and not _is_ours(module)


def _is_users_class(value: object) -> bool:
    return isinstance(value, type) and _is_users(value)


def _is_installed(file: str) -> bool:
    """An environment may also read another's packages, or those in the user's home."""
    return file.startswith(_INSTALLED) or not {"site-packages", "dist-packages"}.isdisjoint(
        Path(file).parts
    )


def _is_ours(value: FunctionType | ModuleType) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
    return name.partition(".")[0] == "tsallis_sparse"


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value, protocol=5)
    except (pickle.PicklingError, TypeError, AttributeError):
        return repr(value).encode()  # Usually with an address, which errs toward running again.
