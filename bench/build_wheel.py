"""asv's build command. Commits with the same C++ share a CMake folder, so it is compiled once."""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

_SOURCES = (".h", ".cc", ".cu", ".txt")


def kept_sources(checkout: Path, cache: Path) -> Path:
    """A copy that is never touched again. A checkout's fresh dates would make CMake start over."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))
    native = checkout / project["tool"]["scikit-build"]["cmake"]["source-dir"]  # It has moved.
    files = sorted(path for path in native.iterdir() if path.suffix in _SOURCES)
    digest = hashlib.sha256(repr([(path.name, path.read_bytes()) for path in files]).encode())
    kept = cache / digest.hexdigest()[:16]
    if not kept.exists():
        shutil.copytree(native, kept.with_suffix(".part"), dirs_exist_ok=True).rename(kept)
    return kept


def main(checkout: Path, wheels: Path, cache: Path) -> None:
    kept = kept_sources(checkout, cache)
    options = ["-C", f"cmake.source-dir={kept}", "-C", f"build-dir={kept / 'build'}"]
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    subprocess.run([*pip, *options, "--wheel-dir", wheels, checkout], check=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
