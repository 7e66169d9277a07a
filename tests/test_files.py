import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tsallis_sparse._util.files import replacing, staged
from tsallis_sparse._util.spreadsheet import write_csv
from tsallis_sparse.study import outputs


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def full_disk():
    """A write beyond 100 bytes fails, and as on a full disk its error has no name in it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failed_write_is_named_by_its_final_place_and_loses_nothing(tmp_path):
    def table(folder):
        write_csv(folder / "a.csv", {"n": range(100)})

    def model(folder):
        with replacing(folder / "model.npz") as unfinished:
            unfinished.write_bytes(bytes(200))

    def other(folder):
        (folder / "a.csv").write_bytes(bytes(200))

    (tmp_path / "a.csv").write_bytes(b"earlier")
    for write, name in ((table, "a.csv"), (model, "model.npz"), (other, "")):
        with pytest.raises(OSError) as caught, full_disk(), staged(tmp_path) as unfinished:
            write(unfinished)
        assert caught.value.filename == str(tmp_path / name)
        assert contents(tmp_path) == {"a.csv": b"earlier"}


def test_an_interrupted_train_leaves_the_earlier_result_whole(command, tmp_path, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    command("train", "--steps", 2, "--out", tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(outputs.json, "dumps", interrupted)  # After the tables are written.
    assert command("train", "--steps", 2, "--seed", 1, "--out", tmp_path)[0] == 130
    assert contents(tmp_path) == before


def test_ctrl_c_waits_until_all_files_have_moved(tmp_path, monkeypatch):
    move = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *a: (move(*a), os.kill(os.getpid(), signal.SIGINT)))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), staged(tmp_path) as unfinished:
            for name in "ab":
                (unfinished / name).write_text(name)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert contents(tmp_path) == {"a": b"a", "b": b"b"}


@pytest.mark.skipif(
    not Path("/proc").exists(), reason="it needs a folder that even root cannot write"
)
def test_an_unwritable_folder_is_found_before_training(command):
    status, _, errors = command("train", "--steps", 2_000_000_000, "--out", "/proc")
    assert (status, "/proc: cannot write there" in errors) == (2, True)
