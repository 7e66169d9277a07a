"""Turns revisions into built packages, with asv's environment and its cache of wheels."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from asv import config, environment, repo, util
from filelock import FileLock

from bench.releases import ROOT
from tsallis_sparse.engine.cards import find_card

CONFIGS = {"cpu": "asv.conf.json", "gpu": "asv.gpu.conf.json"}


class GateError(Exception):
    """Why the gate cannot judge."""


def _git(*arguments: str, **variables: str) -> str:
    done = subprocess.run(
        ["git", *arguments], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise GateError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def commit_of(revision: str | None) -> str:
    """For None, a commit of the working tree that is on no branch and touches no index."""
    if revision is not None:
        try:
            return _git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except GateError:
            raise GateError(f"{revision!r} is not a commit of this repository") from None
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        _git("read-tree", "HEAD", **index)
        _git("add", "--all", **index)
        tree = _git("write-tree", **index)
    if tree == _git("rev-parse", "HEAD^{tree}"):
        return commit_of("HEAD")
    # With a fixed author and date, the same edits get the same hash, and are built once.
    stamp = {"NAME": "gate", "EMAIL": "gate", "DATE": "2000-01-01T00:00:00Z"}
    variables = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in stamp.items()}
    return _git(
        "commit-tree", "--no-gpg-sign", tree, "-p", "HEAD", "-m", "Working tree", **variables
    )


class Builder:
    def __init__(self, device: str) -> None:
        with chdir(ROOT), redirect_stdout(sys.stderr):
            try:
                if device == "gpu":
                    find_card()
                self._config = config.Config.load(CONFIGS[device])
                self._repo = repo.get_repo(self._config)
                self._environment = next(environment.get_environments(self._config, None))
                self._environment.create()
            except (OSError, util.UserError, util.ProcessError) as error:
                raise GateError(f"cannot set up asv's environment: {error}") from error
        self.device, self.python = device, self._environment.find_executable("python")
        self.variables = dict(self._environment.env_vars)
        self._copies = Path(self.python).parent.parent / "gate"

    def package(self, commit: str) -> Path:
        """A folder to put on the path. The environment itself holds one version at a time."""
        folder = self._copies / commit
        self._copies.mkdir(exist_ok=True)
        with FileLock(self._copies / "lock"), redirect_stdout(sys.stderr):
            if not folder.exists():
                print(f"building {commit[:8]}")
                try:
                    self._environment.install_project(self._config, self._repo, commit)
                    (installed,) = self._copies.parent.glob("lib/*/site-packages/tsallis_sparse")
                except (util.UserError, util.ProcessError, ValueError) as error:
                    raise GateError(f"commit {commit[:8]} does not build") from error
                unfinished = folder.with_suffix(".part")
                shutil.copytree(installed, unfinished / installed.name, dirs_exist_ok=True)
                unfinished.rename(folder)
        return folder
