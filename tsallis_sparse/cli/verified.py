"""`train --verified`."""

import hashlib
from dataclasses import replace
from pathlib import Path

import jax

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.readers.trusting import trusting
from tsallis_sparse.study.runs import Run


def verified_task(run: Run, files: list[Path]) -> tuple[Dataset, Run]:
    """The task with the checks trusted, and the run, whose record now names them."""
    if jax.process_count() > 1:
        raise ValueError("--verified runs in one process only")
    data = trusting(run.task(), files)
    assert data.checks is not None
    rows = [column.tolist() for column in data.checks[:3]]
    described = {
        "verified": list(map(str, files)),
        "verified_labels": len(data.checks.nodes),
        "verified_digest": hashlib.sha256(repr(rows).encode()).hexdigest()[:16],
    }
    return data, replace(run, described=run.described | described)
