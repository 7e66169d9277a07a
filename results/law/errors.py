"""Prints the errors of predicted accuracies, for pairs of folders: predicted, then measured."""

import json
import sys
from pathlib import Path

import pandas as pd


def rows(folder: str, name: str) -> pd.DataFrame:
    found = pd.DataFrame(json.loads(Path(folder, "scaling.json").read_bytes())[name])
    return found.set_index(["nodes", "noise", "eta", "method"])


for first, second in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    measured = rows(second, "accuracy").test_accuracy.rename("measured")
    cells = rows(first, "accuracy_predictions").join(measured, how="inner")
    miss = 100 * abs(cells.test_accuracy - cells.measured)
    width = 100 * (cells.test_accuracy_high - cells.test_accuracy_low)
    covered = cells.measured.between(cells.test_accuracy_low, cells.test_accuracy_high)
    print(
        f"{Path(first).name}: {len(cells)} cells, {covered.sum()} covered,",
        f"mean miss {miss.mean():.1f} points, worst {miss.max():.1f},",
        f"width {width.median():.1f} (mean {width.mean():.1f}),",
        f"no ceiling yet in {cells.doubt.count()}",
    )
