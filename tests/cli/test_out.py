"""No command replaces another's results, or its own input."""

import shutil
from importlib import import_module
from itertools import product
from pathlib import Path

import pytest

from tsallis_sparse.cli import main
from tsallis_sparse.cli.out import WRITES

COLLIDING = [{"train", "audit", "predict"}, {"sweep", "scale", "report"}]
ONE_POINT = [
    "--eta=0",
    "--method=shannon",
    "--degree=5",
    "--degree-exponent=none",
    "--features=4",
    "--hidden=8",
]
EDGES = "source,target\n" + "".join(f"n{i},n{(i + 2) % 40}\n" for i in range(40))
NODES = "id,label,x\n" + "".join(f"n{i},{'ab'[i % 2]},{i % 2 + i / 50}\n" for i in range(40))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def lines(home):
    """Each command's line. Each has run once, into the folder of its name in `home`."""
    (home / "e.csv").write_text(EDGES)
    (home / "n.csv").write_text(NODES)
    graph = ["--graph", f"{home}/e.csv", "--node-table", f"{home}/n.csv"]
    lines = {
        "train": ["train", *graph, "--steps=2"],
        "audit": ["audit", *graph],
        "predict": ["predict", f"{home}/train", *graph],
        "sweep": ["sweep", *graph, "--steps=2", "--seeds=1", "--eta=0", "--method=shannon"],
        "report": ["report", f"{home}/sweep"],
        "profile": ["profile", *graph],
        "scale": ["scale", "--nodes=100", "--contender=jraph", "--seeds=0", *ONE_POINT],
    }
    for name, line in lines.items():
        assert main([*line, "--out", str(home / name)]) == 0
    return lines


@pytest.fixture
def started(lines, monkeypatch):
    """The commands that were let through. They do no work."""
    names = []
    for name in lines:
        module = import_module(f"tsallis_sparse.cli.{name}")
        monkeypatch.setattr(module, "execute", lambda parsed: names.append(parsed.command) or 0)
    return names


@pytest.mark.parametrize("name", WRITES)
def test_every_file_that_a_command_writes_is_known(home, lines, name):
    files = (path for path in (home / name).glob("[!.]*") if path.is_file())
    written = {file.name for file in files if file.suffix not in (".png", ".pdf")}
    others = set() if name == "scale" else {"benchmarks.csv", "changes.csv", "scaling.csv"}
    assert written == set(WRITES[name]) - others


@pytest.mark.parametrize(("first", "second"), list(product(WRITES, repeat=2)))
def test_each_pair_of_commands(command, home, lines, started, tmp_path, first, second):
    out = shutil.copytree(home / first, tmp_path / "out")
    before = contents(out)
    status, _, errors = command(*lines[second], "--out", out)
    if first != second and any({first, second} <= group for group in COLLIDING):
        assert (status, started, contents(out)) == (2, [], before)
        assert f"holds the results of {first}" in errors
    else:
        assert (status, started) == (0, [second])


def test_a_sweep_and_its_report_share_a_folder(command, home, lines, started, monkeypatch):
    monkeypatch.chdir(home)
    assert command(*lines["report"])[0] == 0
    assert command(*lines["report"], "--out", "sweep")[0] == 0
    assert command(*lines["sweep"], "--no-report", "--out", "report")[0] == 0
    assert command(*lines["sweep"], "--part", "1/2", "--out", "report")[0] == 0


@pytest.mark.parametrize(
    ("name", "header", "writer"),
    [
        ("predictions.csv", "id,predicted,confidence,label,split", "train"),
        ("predictions.csv", "id,predicted,confidence,label", "audit"),
        ("predictions.csv", "id,predicted,confidence", "predict"),
        ("suspects.csv", "rank,id,label,alternative,suspicion", "train"),
        ("suspects.csv", "rank,id,label,alternative,suspicion,support", "audit"),
        ("suspects.csv", '\ufeff"rank";"id";"suspicion";"support";"checked"', "audit"),
    ],
)
def test_a_released_file_is_known_alone(command, lines, started, tmp_path, name, header, writer):
    (tmp_path / name).write_text(header + "\r\n", "utf-8")
    for each in ("train", "audit", "predict"):
        command(*lines[each], "--out", tmp_path)
    assert set(started) == {writer} | ({"predict"} if name == "suspects.csv" else set())


@pytest.mark.parametrize(
    ("name", "flag", "file"),
    [
        ("train", "--graph", "model.npz"),
        ("train", "--node-table", "classes.csv"),
        ("train", "--noise", "classes.csv"),
        ("audit", "--noisy-labels", "predictions.csv"),
        ("predict", "--node-table", "predictions.csv"),
        ("sweep", "--graph", "summary.csv"),
    ],
)
def test_an_input_is_never_replaced(
    command, lines, started, tmp_path, monkeypatch, name, flag, file
):
    monkeypatch.chdir(tmp_path)
    Path(file).write_text(NODES)
    status, _, errors = command(*lines[name], flag, file, "--out", tmp_path)
    assert (status, started, f"{file} is an input" in errors) == (2, [], True)


def test_a_folder_in_a_file_s_place_is_found_before_the_work(command, lines, started, tmp_path):
    (tmp_path / "model.npz").mkdir()
    assert (command(*lines["train"], "--out", tmp_path)[0], started) == (2, [])
