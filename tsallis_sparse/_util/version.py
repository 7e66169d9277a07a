"""Which code this is. The build loads this file alone, so it imports nothing of the package."""

import hashlib
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

_RELEASE = "0.1.0"
_ARCHIVED = "$Format:%ct %H$"  # Filled in by git archive; see .gitattributes.
_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE.parent


@cache
def find_version() -> str:
    """A wheel knows its version. Sources are asked anew, because they change after an install."""
    if (built := _PACKAGE / "built_version.txt").exists():
        return built.read_text().strip()
    if commit := _git("log", "-1", "--no-show-signature", "--format=%ct %H"):
        watched = "tsallis_sparse", "pyproject.toml"
        edited = _git("status", "--porcelain", "--untracked-files=normal", "--", *watched)
        return _version_of(commit) + (f".dirty.{_sources()}" if edited else "")
    if (sdist := _ROOT / "PKG-INFO").exists():
        return re.findall(r"^Version: (\S+)", sdist.read_text("utf-8"), re.MULTILINE)[0]
    if not _ARCHIVED.startswith("$"):
        return _version_of(_ARCHIVED)
    return f"{_RELEASE}.post0+{_sources()}"


def _version_of(commit: str) -> str:
    """The commit's time gives the order, because a shallow clone cannot count commits."""
    seconds, name = commit.split()
    return f"{_RELEASE}.post{seconds}+g{name[:10]}"


def _sources() -> str:
    files = sorted(_PACKAGE.rglob("*"))
    sources = (path for path in files if path.suffix in (".py", ".h", ".cc", ".cu"))
    digest = hashlib.sha1(b"".join(path.read_bytes() for path in sources if path.is_file()))
    return f"src{digest.hexdigest()[:10]}"


def _git(*arguments: str) -> str:
    """Empty unless the sources are a clone. A repository around them is somebody else's."""
    command = ["git", "--git-dir=.git", "--no-optional-locks", *arguments]
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(
            command, cwd=_ROOT, text=True, stderr=subprocess.DEVNULL
        ).strip()
    return ""


def dynamic_metadata(_settings: object, _project: object) -> dict[str, str]:
    """The build's hook; see pyproject.toml."""
    return {"version": find_version()}
