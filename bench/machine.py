"""An asv plugin: it names this machine, and has it count what was measured without Valgrind."""

import math
import re
import shutil
from pathlib import Path


def setup() -> None:
    _name_the_machine()
    if shutil.which("valgrind"):
        _count_what_was_skipped()


def _name_the_machine() -> None:
    """A bare `asv run` then needs no terminal, and results never carry a host's name."""
    from asv.machine import Machine, MachineCollection

    host, load = Machine.get_unique_machine_name(), Machine.load
    defaults = Machine.get_defaults()
    processor = slug(defaults["cpu"] or defaults["arch"])
    own_name = slug(f"{processor} {_model()} {defaults['num_cpu']} cores")
    if not Path(MachineCollection.get_machine_file_path()).exists():
        MachineCollection.save(host, defaults | {"machine": own_name})

    def load_and_rename(**options: object) -> Machine:
        """`asv machine --machine NAME` saves under NAME, but `asv run` reads the host's entry."""
        loaded = load(**options)
        if "machine" in options:
            MachineCollection.save(host, vars(loaded))
        elif re.fullmatch(r".+-\d+-cores", loaded.machine):  # Ours, perhaps of another processor.
            vars(loaded).update(defaults, machine=own_name)
        return loaded

    Machine.load = load_and_rename


def _model() -> str:
    """Virtual machines give one name, such as AMD EPYC, to processors of several generations."""
    listing = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    numbers = dict(
        re.findall(r"^(?:cpu|CPU)? ?(family|model|part)\s*: (\w+)$", listing, re.MULTILINE)
    )
    return " ".join(f"{name} {number}" for name, number in numbers.items())


def _count_what_was_skipped() -> None:
    """Without Valgrind every count is saved as NaN, which `--skip-existing` takes as done."""
    from asv.results import Results

    saved_keys = Results.get_result_keys

    def keys_done(results: Results, benchmarks: dict[str, dict[str, object]]) -> set[str]:
        def is_uncounted(key: str) -> bool:
            values = results.get_result_value(key, results.get_result_params(key))
            is_skipped = all(value is not None and math.isnan(value) for value in values)
            return is_skipped and benchmarks[key].get("unit") == "instructions"

        return {key for key in saved_keys(results, benchmarks) if not is_uncounted(key)}

    Results.get_result_keys = keys_done


def slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-")
