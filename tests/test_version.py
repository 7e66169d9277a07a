"""The version names the code, however that code got here."""

import shutil
import subprocess
import sys

import pytest
from packaging.version import Version

import tsallis_sparse as ts
from bench.releases import ROOT
from tsallis_sparse.cli import main
from tsallis_sparse.study.environment import describe_environment

ASK = [sys.executable, "-S", "-B", "-c", "import tsallis_sparse as ts; print(ts.__version__)"]


def version(folder):
    text = subprocess.check_output(ASK, cwd=folder, text=True).strip()
    assert Version(text) > Version("0.1.0") and str(Version(text)) == text
    return text


def git(folder, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a", "-c", "commit.gpgsign=false"]
    return subprocess.check_output([*command, *arguments], cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "-m", "A commit")
    return git(folder, "rev-parse", "HEAD")[:10]


@pytest.fixture
def copy(tmp_path):
    package = tmp_path / "copy/tsallis_sparse"
    (package / "_util").mkdir(parents=True)
    shutil.copy(ROOT / ".gitattributes", package.parent)
    for name in ("__init__.py", "_util/__init__.py", "_util/version.py"):
        shutil.copy(ROOT / "tsallis_sparse" / name, package / name)
    if '"$Format' not in (package / "_util/version.py").read_text():
        pytest.skip("these sources come from git archive")
    return package.parent


def test_a_clone_names_its_commit_and_its_edits(copy, monkeypatch):
    seen = []
    for day in (1, 2):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2001-01-0{day}T00:00:00Z")
        name = commit(copy)
        seen.append(version(copy))
        assert seen[-1].endswith(f"+g{name}")
        for text in ("one = 1", "two = 2"):
            (copy / f"tsallis_sparse/day{day}.py").write_text(text)
            seen.append(version(copy))
            assert f"+g{name}.dirty" in seen[-1]
    assert len(set(seen)) == 6 and Version(seen[0]) < Version(seen[1]) < Version(seen[3])


def test_a_shallow_clone_and_an_archive_agree_with_the_clone(copy, tmp_path):
    commit(copy)
    commit(copy)
    git(tmp_path, "clone", "--quiet", "--depth=1", copy.as_uri(), "shallow")
    git(copy, "archive", "--output", tmp_path / "archive.zip", "HEAD")
    shutil.unpack_archive(tmp_path / "archive.zip", tmp_path / "archive")
    assert version(tmp_path / "shallow") == version(tmp_path / "archive") == version(copy)


def test_a_plain_copy_is_named_by_its_sources_even_in_another_repository(copy, tmp_path):
    alone = version(copy)
    commit(tmp_path)
    assert version(copy) == alone
    (copy / "tsallis_sparse/more.py").write_text("more = 1")
    assert version(copy) != alone


def test_an_sdist_and_a_wheel_keep_the_version_of_their_build(copy):
    (copy / "PKG-INFO").write_text("Metadata-Version: 2.2\nVersion: 0.1.0.post5+gabc\n")
    assert version(copy) == "0.1.0.post5+gabc"
    commit(copy)
    (copy / "tsallis_sparse/built_version.txt").write_text("0.1.0.post6+gdef")
    assert version(copy) == "0.1.0.post6+gdef"


def test_records_and_the_command_give_that_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    recorded = describe_environment("cpu")["versions"]["tsallis_sparse"]
    assert capsys.readouterr().out.strip() == recorded == ts.__version__
