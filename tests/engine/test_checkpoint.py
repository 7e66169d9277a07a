"""A run that is interrupted, in one process."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse._util.memory import TooLargeError
from tsallis_sparse.data.partition import Alone
from tsallis_sparse.engine import checkpoint, loop
from tsallis_sparse.engine.checkpoint import Checkpoint
from tsallis_sparse.fitting import fit_with
from tsallis_sparse.resolving import resolve

# Release 2689ec8 saved each after step 20. The JSON file is the record of its uninterrupted run.
RELEASED = Path(__file__).with_name("checkpoints-1")
FLAGS = "--nodes 300 --eta 0.3 --steps 30 --hidden 4 --backend native --device cpu --json"


def outcomes(record):
    """Without the last q, in which adaptive-q magnifies a difference of rounding."""
    names = "final_loss", "kept_q", "best_step", "val_accuracy", "test_accuracy"
    return {name: record[name] for name in names if record[name] is not None}


@pytest.fixture
def fit(monkeypatch, tmp_path):
    """With a save after every five steps. It returns the result, and the steps seen."""
    monkeypatch.setattr(checkpoint, "_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_PATIENCE", 0)
    monkeypatch.setattr(loop, "_NODE_STEPS_A_SCAN", 1)
    monkeypatch.setattr(loop, "SHORT_SCAN", 5)
    data = ts.hold_out(ts.corrupt(ts.sbm(300, features=130), 0.3), 0.3)

    def fit(method, stop_at=None, name="state.npz", **settings):
        def progress(done, _):
            seen.append(done)
            if done == stop_at:
                raise KeyboardInterrupt

        seen, chosen = [], resolve({"method": method, "steps": 20} | settings, "noisygl")
        return fit_with(data, chosen, progress, Checkpoint(tmp_path / name, Alone())), seen

    return fit


@pytest.mark.parametrize(("method", "stop_at"), [("adaptive-q", 10), ("refined", 25)])
def test_it_resumes_to_the_same_bits(fit, method, stop_at):
    with pytest.raises(KeyboardInterrupt):
        fit(method, stop_at)
    (resumed, seen), (straight, _) = fit(method), fit(method, name="other.npz")
    assert seen[0] == stop_at + 5 and resumed.best_step == straight.best_step
    for name in ("probabilities", "loss_history", "q_history"):
        assert np.array_equal(getattr(resumed, name), getattr(straight, name))


def test_a_choice_made_from_free_memory_is_kept(fit):
    def method(has_room):
        def attempt():
            if not has_room:
                raise TooLargeError("no room")
            return True

        def run(trainer, data):
            fitted = trainer.if_it_fits("more", attempt)
            return ts.Fit(np.ones((300, 4)), details={"fitted": fitted})

        return run

    assert fit(method(False))[0].details == fit(method(True))[0].details == {"fitted": None}
    assert fit(method(True), name="other.npz")[0].details == {"fitted": True}
    with pytest.raises(TooLargeError):
        fit(method(False), name="other.npz")


def test_a_file_that_cannot_be_resumed_is_refused_and_kept(fit, tmp_path):
    fit("shannon")
    with pytest.raises(ValueError, match="does not fit this run"):
        fit("shannon", hidden=5)
    path = tmp_path / "state.npz"
    np.savez(path, **dict(np.load(path)) | {"format": 2})
    with pytest.raises(ValueError, match="upgrade"):
        fit("shannon")
    for size in (100, 3):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(ValueError, match="is damaged"):
            fit("shannon")
    assert path.exists()


@pytest.mark.parametrize(
    ("method", "val_share", "shards"),
    [("learned-q", 0, 1), ("adaptive-q", 0.3, 1), ("adaptive-q", 0.3, 2)],
)
def test_a_released_checkpoint_resumes_on_any_number_of_shards(
    command, native, caplog, tmp_path, method, val_share, shards
):
    out = shutil.copytree(RELEASED / method, tmp_path / "out")
    flags = "--method", method, "--val-share", val_share, "--shards", shards, "--out", out
    if method == "adaptive-q":  # The release always kept the best step.
        flags += "--keep-margin", 0
    status, printed, errors = command("train", *FLAGS.split(), *flags)
    assert status == 0 and "resuming after step 20" in caplog.text and "not resumed" not in errors
    record, whole = json.loads(printed), json.loads((RELEASED / f"{method}.json").read_text())
    assert outcomes(record) == pytest.approx(outcomes(whole), rel=1e-4)
    assert not list(out.glob("checkpoint-*"))


def test_a_checkpoint_of_other_settings_is_named_and_kept(command, native, caplog, tmp_path):
    (released,) = (RELEASED / "learned-q").iterdir()
    saved = Path(shutil.copy(released, tmp_path))
    status, _, errors = command("train", *FLAGS.split(), "--seed", 1, "--out", tmp_path)
    assert status == 0 and f"{saved} is not resumed" in errors and "resuming" not in caplog.text
    assert saved.read_bytes() == released.read_bytes()
