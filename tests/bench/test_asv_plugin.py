"""bench/machine.py under real asv, on a toy benchmark."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from bench.releases import ROOT

TOY = """
import os, shutil

def track_count(work):
    with open(os.environ["HOME"] + "/calls", "a") as calls:
        calls.write("x")
    return 7 if shutil.which("valgrind") else float("nan")

track_count.params, track_count.unit = ["step"], "instructions"
"""


@pytest.fixture
def asv(tmp_path):
    """Its PATH is the folder `bin`, which starts with git alone."""
    for folder in ("bin", "toy"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    (tmp_path / "toy/__init__.py").touch()
    (tmp_path / "toy/counts.py").write_text(TOY)
    shutil.copy(ROOT / "bench/machine.py", tmp_path / "plugin.py")
    config = {"version": 1, "repo": ".", "branches": ["HEAD"], "plugins": [".plugin"]}
    config |= {"benchmark_dir": "toy", "environment_type": "existing"}
    (tmp_path / "asv.conf.json").write_text(json.dumps(config))
    for command in ("init", "-c user.name=t -c user.email=t commit --allow-empty -m One"):
        subprocess.run(["git", *command.split(), "--quiet"], cwd=tmp_path, check=True)

    def run(*arguments):
        variables = os.environ | {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")}
        command = [sys.executable, "-m", "asv", *arguments]
        subprocess.run(command, cwd=tmp_path, env=variables, check=True)

    return run


def test_a_machine_takes_the_name_that_it_is_given(asv, tmp_path):
    asv("machine", "--yes", "--machine", "github")
    asv("run", "--python=same", "--set-commit-hash=HEAD")
    assert [path.parent.name for path in tmp_path.glob("results/*/*-*.json")] == ["github"]


def test_a_name_of_ours_follows_the_processor(asv, tmp_path):
    asv("machine", "--yes", "--machine", "Another-Chip-2-cores")
    asv("run", "--python=same", "--set-commit-hash=HEAD")
    (name,) = [path.parent.name for path in tmp_path.glob("results/*/*-*.json")]
    assert name.endswith("-cores") and "Another" not in name
    if sys.platform == "linux" and platform.machine() == "x86_64":
        assert re.search(r"family-\d+-model-\d+-", name)


def test_what_lacked_valgrind_is_counted_once_it_is_there(asv, tmp_path):
    def calls_and_count():
        asv("run", "--python=same", "--set-commit-hash=HEAD", "--skip-existing-successful")
        (path,) = tmp_path.glob("results/*/*-*.json")
        (count,) = json.loads(path.read_text())["results"]["counts.track_count"][0]
        return len((tmp_path / "calls").read_text()), count

    np.testing.assert_equal([calls_and_count(), calls_and_count()], [(1, np.nan)] * 2)
    (tmp_path / "bin/valgrind").touch(mode=0o755)
    assert [calls_and_count(), calls_and_count()] == [(2, 7)] * 2
