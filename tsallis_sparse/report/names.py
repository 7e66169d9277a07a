"""What a report calls each run's graph, experiment and method."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, fields

from tsallis_sparse.data.readers.load import short_name
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.methods import METHODS, find_method
from tsallis_sparse.settings import DECLARED, Method, Role, usual_value, value_before
from tsallis_sparse.study.sources import SPLIT_SETTINGS
from tsallis_sparse.study.store import Record

_WORDED_APART = {*SPLIT_SETTINGS, "eta", "noise", "preset", "method", "q", "loss"}


def completed(record: Record) -> Record:
    """With the settings and fields that did not exist when it was saved."""
    before = {name: value_before(name, record["preset"]) for name in DECLARED}
    before |= {"val_accuracy": None, "run_seconds": None, "split_mended": False}
    before |= {"method_revision": 0, "graph_revision": 0}
    if record["step_seconds"] == 0:  # So earlier releases recorded a method that trained no GCN.
        record = record | dict.fromkeys(["backend", "step_seconds", "step_bytes"])
    return before | record


def block_model(record: Record) -> BlockModel:
    return BlockModel(**{field.name: record[field.name] for field in fields(BlockModel)})


def has_other_revision(record: Record) -> bool:
    """Whether this version would generate another graph for it, or none."""
    try:
        is_generated = "graph_digest" not in record
        return is_generated and record["graph_revision"] != block_model(record).revision
    except ValueError:
        return True


def with_usual(record: Record, settings: Sequence[str]) -> Record:
    """As if those settings had been left to the preset and the method."""
    own, preset = _built_in(record), record["preset"]
    usual = {name: _unnamed_value(name, preset) for name in settings}
    if "q" in usual and own:
        usual["q"] = own.q
    if "steps" in usual:
        usual["steps"] = _own_steps(record) or usual["steps"]
    changed = record | usual
    follows = record["q"] == 1 or (record["balanced"] and not record["warmup"])
    if follows or "warmup" in usual:  # The warm-up's default depends on those two.
        changed["warmup"] = 0.0 if changed["balanced"] else usual_value("warmup", preset)
    return changed


def outdated_splits(records: list[Record]) -> list[bool]:
    """Whether each ran on a draw that left a class untrained, as its mended twin shows."""
    draws = [
        (_graph_content(r), r["nodes"], r["classes"], *(r[name] for name in SPLIT_SETTINGS))
        for r in records
    ]
    mended = {draw for draw, r in zip(draws, records, strict=True) if r["split_mended"]}
    return [d in mended and not r["split_mended"] for d, r in zip(draws, records, strict=True)]


def graph_names(records: list[Record]) -> list[str]:
    """One for each graph, however many names its runs gave it, and never one for two graphs."""
    names: dict[Hashable, str] = {None: "SBM"}
    for record in records:
        if (content := _graph_content(record)) not in names:
            name = record.get("graph_name") or short_name(record["graph"])
            if record["graph"] == "dataset" and "graph_name" not in record:
                name = f"graph of {record['nodes']:,} nodes"
            if labels := (record["graph_options"] or {}).get("noisy_labels"):
                name += f" with {short_name(labels)}"
            names[content] = _unused(name, names.values())
    return [names[_graph_content(record)] for record in records]


def task_names(records: list[Record]) -> list[str]:
    """The split and every unusual setting, so that different experiments are never averaged."""
    architectures = _function_names(records, "architecture", [None] * len(records))
    records = [r | {"architecture": name} for r, name in zip(records, architectures, strict=True)]
    others = {(_graph_content(r), _task_name(r)) for r in records if not _own_steps(r)}
    names = []
    for record, is_outdated in zip(records, outdated_splits(records), strict=True):
        name, graph = _task_name(record), _graph_content(record)
        if record["steps"] == _own_steps(record):
            # A method's own steps are its usual ones, unless the others ran only with as many.
            usual = _task_name(record | {"steps": usual_value("steps", record["preset"])})
            if (graph, usual) in others or (graph, name) not in others:
                name = usual
        names.append(f"{name}, outdated draw" if is_outdated else name)
    return names


def _task_name(record: Record) -> str:
    loaded, count = "graph_digest" in record, record["train_count"]
    parts = [f"{count:,} labels" if count else "usual split" if loaded else "25% labels"]
    if record["split"]:
        parts = [f"split {record['split']}"]
    usual = {"preset": "noisygl" if loaded else "sbm"}
    usual |= {} if loaded else asdict(BlockModel(record["nodes"]))
    parts += [f"{name} {record[name]}" for name, value in usual.items() if record[name] != value]
    if has_other_revision(record):
        parts.append(f"outdated graph revision {record['graph_revision']}")
    return ", ".join(parts + _unusual(record, Role.TASK, Role.FIT, Role.STEP))


def noise_names(records: list[Record]) -> list[str]:
    names: dict[str, str] = {}
    contents = [json.dumps([record["noise"], record.get("transitions")]) for record in records]
    for record, content in zip(records, contents, strict=True):
        if content not in names:
            names[content] = _unused(f"{record['noise']} noise", names.values())
    return [names[content] for content in contents]


def variant_names(records: list[Record], graphs: list[str]) -> list[str]:
    """The method, with all that sets it apart."""
    methods = _function_names(records, "method", [None] * len(records))
    # A loss's digest depends on the shape of its logits, which these settle.
    shapes = [
        (graph, r["nodes"], r["classes"], r["split"], r["train_count"], r["val_share"], r["method"])
        for graph, r in zip(graphs, records, strict=True)
    ]
    losses = _function_names(records, "loss", shapes)
    names = []
    for record, method, loss in zip(records, methods, losses, strict=True):
        parts, own, revision = [method], _built_in(record), record["method_revision"]
        if own and revision < own.revision:
            parts.append(f"outdated revision {revision}")
        elif revision != (own.revision if own else 0):
            parts.append(f"revision {revision}")
        if _own_steps(record) and record["steps"] == usual_value("steps", record["preset"]):
            parts.append(f"steps {record['steps']}")
        learns_q = own is not None and (own.learns_q or own.adapts_q)
        if record["q"] != (own.q if own else None):
            parts.append(f"from q = {record['q']:g}" if learns_q else f"q = {record['q']:g}")
        if loss:
            parts.append(loss)
        if record["val_share"]:
            parts.append(f"best step on {100 * record['val_share']:g}% held out")
        is_constant = record["q"] == 1 and not learns_q
        if is_constant or (record["balanced"] and not record["warmup"]):  # It needs no warm-up.
            record = record | {"warmup": usual_value("warmup", record["preset"])}
        elif record["balanced"] and record["warmup"] == usual_value("warmup", record["preset"]):
            parts.append(f"warmup {_shown(record['warmup'])}")
        if own and own.adapts_q:  # It is always balanced.
            record = record | {"balanced": False}
        names.append(", ".join(parts + _unusual(record, Role.METHOD)))
    return names


def _built_in(record: Record) -> Method | None:
    is_ours = record["method"] in METHODS and "method_digest" not in record
    return find_method(record["method"]) if is_ours else None


def _own_steps(record: Record) -> int | None:
    own = _built_in(record)
    if own is None or own.revision != record["method_revision"]:
        return None
    return own.own_steps(record["preset"])


def _function_names(records: list[Record], field: str, groups: Sequence[Hashable]) -> list[str]:
    """The shortest form that tells apart a user's functions of one name, within any group."""
    forms = [_forms(record, field) for record in records]
    digests: dict[tuple[Hashable, str], set[str]] = defaultdict(set)
    for group, own in zip(groups, forms, strict=True):
        for form in own:
            digests[group, form].add(own[-1])
    ambiguous = {form for (_, form), found in digests.items() if len(found) > 1}
    return [next((form for form in own if form not in ambiguous), own[-1]) for own in forms]


def _forms(record: Record, field: str) -> list[str]:
    """Its name; with the values bound into it; and with its digest."""
    text = record[field] or ""
    if digest := record.get(f"{field}_digest"):
        text = f"{text}-{digest}"
    name = re.sub(r"-[0-9a-f]{8}$", "", text)
    values = ", ".join(f"{k}={v}" for k, v in record.get(f"{field}_values", {}).items())
    return [name, f"{name}({values})" if values else name, text]


def _unusual(record: Record, *roles: Role) -> list[str]:
    return [
        f"{name.replace('_', ' ')} {_shown(record[name])}"
        for name, declared in DECLARED.items()
        if declared.role in roles
        and name not in _WORDED_APART
        and record[name] != _unnamed_value(name, record["preset"])
    ]


def _unnamed_value(name: str, preset: str) -> object:
    """A record's `standardize` is "auto" only where that changed a column, so it is named."""
    return False if name == "standardize" else usual_value(name, preset)


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).removesuffix(".0")


def _graph_content(record: Record) -> Hashable:
    return record.get("graph_digest") and (record["graph_digest"], record.get("clean_digest"))


def _unused(name: str, taken: Iterable[str]) -> str:
    taken, number, chosen = set(taken), 1, name
    while chosen in taken:
        number += 1
        chosen = f"{name} ({number})"
    return chosen
