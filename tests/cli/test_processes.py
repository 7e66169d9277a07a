"""What a command sets up for its process: peers, on loopback, and the cache of compilations."""

import json
import os
import socket
import subprocess
import sys
from argparse import Namespace

import jax
import pytest

from tsallis_sparse.cli import runtime

FLAGS = ["train", "--nodes", "70001", "--eta", "0.3", "--val-share", "0.1", "--json"]
LAUNCH = """
import sys
from tsallis_sparse.cli import display, main
display._LOG_SECONDS = 0
sys.exit(main())
"""


@pytest.fixture
def launch():
    processes = []

    def launch(*flags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        shared = [*FLAGS, *flags, "--device", "cpu", "--shards", "4", "--coordinator", address]
        for number in "01":
            arguments = [
                sys.executable,
                "-c",
                LAUNCH,
                *shared,
                "--processes",
                "2",
                "--process-id",
                number,
            ]
            processes.append(
                subprocess.Popen(
                    arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
                )
            )
        return processes

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def test_they_match_one_device(launch, command):
    flags = ["--steps", "5", "--method", "refined"]
    first, second = (process.communicate(timeout=300) for process in launch(*flags))
    assert second[0] == ""
    split, whole = json.loads(first[0]), json.loads(command(*FLAGS, *flags)[1])
    assert split["edges"] == whole["edges"]
    assert split["final_loss"] == pytest.approx(whole["final_loss"], rel=1e-4)
    assert split["test_accuracy"] == pytest.approx(whole["test_accuracy"], abs=1e-3)


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_dies_the_other_ends_with_an_error(launch, victim):
    processes = launch("--steps", "1000000", "--train-count", "100")
    assert any(line.startswith("step ") for line in processes[victim].stderr)
    processes[victim].kill()
    printed, _ = processes[1 - victim].communicate(timeout=180)
    assert processes[1 - victim].returncode != 0
    assert printed == ""


@pytest.fixture
def join(monkeypatch):
    """Runs JAX's own set-up as far as the socket. Returns where it would listen, and its GPUs."""

    def listen(address, *_, **__):
        raise InterruptedError(address)

    def join(address, shards=2):
        settings = {}
        with monkeypatch.context() as patch, pytest.raises(InterruptedError) as listening:
            patch.setattr("jax._src.distributed._jax.get_distributed_runtime_service", listen)
            patch.setattr("jax._src.distributed.global_state", jax._src.distributed.State())
            patch.setattr("jax._src.xla_bridge.backends_are_initialized", lambda: False)
            patch.setattr("jax._src.distributed.config.update", settings.__setitem__)
            patch.setattr(runtime, "make_host_devices", lambda _: None)
            patch.setattr(runtime, "_keep_output_for_results", lambda: None)
            runtime._join(Namespace(coordinator=address, processes=2, process_id=0, shards=shards))
        return str(listening.value), settings.get("jax_cuda_visible_devices", "all")

    return join


def test_a_coordinator_with_a_name_listens_beyond_loopback(join, monkeypatch):
    assert join("first-host.invalid:8476")[0] == "[::]:8476"
    for address in ("localhost:8476", "127.0.0.1:8476", "[::1]:8476"):
        assert join(address)[0] == address
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.2:8476")
    assert join("127.0.0.1:8476")[0] == "127.0.0.2:8476"


SLURM = ["JOB_ID", "STEP_NODELIST", "NTASKS", "PROCID", "LOCALID"]
OPEN_MPI = ["MCA_orte_hnp_uri", "COMM_WORLD_LOCAL_RANK"]


@pytest.mark.parametrize("names", [[f"SLURM_{n}" for n in SLURM], [f"OMPI_{n}" for n in OPEN_MPI]])
def test_in_a_cluster_a_process_keeps_the_gpus_that_its_shards_need(join, monkeypatch, names):
    for name in names:
        monkeypatch.setenv(name, "1")
    assert join("localhost:8476", shards=16)[1] == "all"
    assert join("localhost:8476", shards=2)[1] == "1"


COMPILE = """
from argparse import Namespace
import jax, numpy
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.data.readers.planetoid import cache_folder

def compile_and_find_entry():
    jax.clear_caches()
    assert float(jax.jit(lambda x: x + 1)(numpy.float32(1))) == 2
    (entry,) = (cache_folder() / "compiled").iterdir()
    return entry

start_jax(Namespace(device="cpu"))
entry = compile_and_find_entry()
for size in (0, 100, 100):
    entry.write_bytes(entry.read_bytes()[:size])
    assert compile_and_find_entry().stat().st_size > 200
"""


def test_a_truncated_compilation_is_replaced(tmp_path):
    environment = os.environ | {"TSALLIS_SPARSE_CACHE": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Error reading" not in done.stderr


AUTOTUNING = """
from argparse import Namespace
from jax._src import compiler
from tsallis_sparse.cli.runtime import start_jax

start_jax(Namespace(device="cpu"))
options = compiler.get_compile_options(1, 1)
print(options.executable_build_options.debug_options.xla_gpu_per_fusion_autotune_cache_dir, end="")
"""


@pytest.mark.parametrize("folder", ["", "kept"])
def test_an_empty_cache_folder_turns_off_the_cache_of_autotuning_too(folder, tmp_path):
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
    command = [sys.executable, "-c", AUTOTUNING]
    used = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert used.partition("/")[0] == folder
