"""`--help` answers at once, because it imports nothing large."""

import subprocess
import sys
from pathlib import Path

import pytest

import tsallis_sparse as ts

EVERY_HELP = """
import contextlib, sys
from tsallis_sparse.cli import COMMANDS, main
for command in [[], *([each.__name__] for each in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
print(*sys.modules, file=sys.stderr)
"""


def test_no_help_imports_a_large_library():
    done = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True)
    assert done.returncode == 0 and "--learning-rate" in done.stdout
    assert not {"jax", "scipy", "pandas", "pyarrow", "matplotlib"} & set(done.stderr.split())


def test_the_public_names_are_there_however_they_are_asked_for():
    starred = {}
    exec("from tsallis_sparse import *", starred)
    for name in ts.__all__:
        assert name in dir(ts) and starred[name] is getattr(ts, name)
        assert starred[name].__name__.rpartition(".")[2] == name
        assert f" import {name} as {name}\n" in Path(ts.__file__).read_text()  # For editors.
    with pytest.raises(AttributeError, match="fitt"):
        _ = ts.fitt


def test_only_asking_for_the_version_starts_a_process():
    watch = "import os, sys; sys.addaudithook(lambda e, _: e == 'subprocess.Popen' and os._exit(7))"
    for more, status in [("", 0), ("main(['--version'])", 7)]:
        done = subprocess.run(
            [sys.executable, "-c", watch + EVERY_HELP + more], capture_output=True
        )
        assert done.returncode == status
