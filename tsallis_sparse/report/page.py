"""Gathers folders of results into one page that needs no network, a CSV and figure files."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd

from tsallis_sparse._util.files import naming, staged, write_file
from tsallis_sparse._util.spreadsheet import write_csv
from tsallis_sparse.methods import adapts_q
from tsallis_sparse.report import (
    changes,
    drawing,
    figures,
    latest,
    q_figures,
    scaling,
    scaling_tables,
    style,
    timeline,
    verdict,
)
from tsallis_sparse.report.asv_results import read_history
from tsallis_sparse.report.latex import latex_tables
from tsallis_sparse.report.scaling import Scaling
from tsallis_sparse.report.style import Chart
from tsallis_sparse.report.summary import CELL, run_table, summarize, with_interval
from tsallis_sparse.report.tuning import tuned
from tsallis_sparse.study.scale.saved import SCALING, read_scaling
from tsallis_sparse.study.store import RECORDS, Record, read_records

_TEMPLATE = Path(__file__).with_name("page.html")
_MAX_PRINTED_ROWS = 60


def write_report(folders: list[Path], out: Path, tune: Sequence[str] = ()) -> str:
    """Returns the page's tables as text. Validation chooses among the values of `tune`."""
    records, benchmarks, scalings = _read(folders)
    if tune and not records:
        raise ValueError("--tune needs a sweep's records")
    charts: list[Chart] = []
    tables: dict[str, pd.DataFrame] = {}
    found = pd.DataFrame()
    sentences: list[str] = []
    remarks: list[str] = []
    with staged(out) as folder, matplotlib.rc_context(style.SETTINGS):
        if scalings:
            _save_table(folder / "scaling.csv", scaling.points_table(scalings))
            tables |= scaling_tables.tables(scalings)
            charts += scaling.charts(scalings)
        if records:
            runs = run_table(tuned(records, tune) if tune else records)
            cells, variants = summarize(runs), list(runs.variant.unique())
            _save_table(folder / "summary.csv", cells)
            write_file(folder / "table.tex", latex_tables(cells, variants).encode())
            tables |= _study_tables(runs, cells)
            remarks = list(_remarks(runs, cells, tune))
            charts += [
                figures.accuracy(cells, variants),
                q_figures.during_training(runs),
                *q_figures.over_q_and_eta(runs),
                drawing.predictions(run_table(records), records),
                figures.gains(cells, variants),
                figures.costs(runs),
            ]
        if benchmarks:
            history = pd.DataFrame(benchmarks)
            measured = history[~history.failed]
            name = "benchmarks.csv" if records else "summary.csv"
            _save_table(folder / name, _listed(measured))
            line, current = verdict.judged_rows(history), measured[measured.outdated == ""]
            found, sentences = verdict.judge(history)
            tables |= latest.latest_tables(current)
            charts += [*timeline.charts(line, found), *latest.charts(current)]
            found = found[changes.COLUMNS]
            _save_table(folder / "changes.csv", found)
        environments = [*records, *(each.environment for each in scalings)]
        page = jinja2.Template(_TEMPLATE.read_text("utf-8"), autoescape=True).render(
            changes=found,
            sentences=sentences,
            remarks=remarks,
            charts=[(chart, _save_figure(chart, folder)) for chart in charts],
            tables=tables,
            runs=len(records),
            failed=sum(record["status"] != "ok" for record in records),
            environments=sorted(set(map(_environment, environments))),
        )
        write_file(folder / "report.html", page.encode())
    printed = "".join(
        f"\n{title}\n{table.to_string(index=False)}\n"
        for title, table in tables.items()
        if len(table) <= _MAX_PRINTED_ROWS
    )
    printed += "".join(f"\n{remark}\n" for remark in remarks)
    listed = f"{found.to_string(index=False)}\n" if len(found) else ""
    return "\n".join([printed, *sentences, listed]) if sentences else printed


def _read(folders: list[Path]) -> tuple[list[Record], list[Record], list[Scaling]]:
    records: dict[str, Record] = {}
    of_asv, scalings = [], list[Scaling]()
    for folder in dict.fromkeys(folders):
        if (folder / RECORDS).exists():
            for record in read_records(folder):
                if records.get(record["key"], {}).get("status") != "ok":
                    records[record["key"]] = record
        elif (folder / SCALING).exists():
            title = str(folder) if len(folders) > 1 else None
            scalings += Scaling.by_architecture(read_scaling(folder), title)
        elif (folder / "benchmarks.json").exists():
            of_asv.append(folder)
        else:
            raise ValueError(
                f"{folder} holds neither a sweep's {RECORDS} nor asv's benchmarks.json, "
                f"nor scale's {SCALING}"
            )
    benchmarks = read_history(of_asv)
    if not (records or benchmarks or scalings):
        raise ValueError(f"there are no results in {', '.join(map(str, folders))}")
    return list(records.values()), benchmarks, scalings


def _listed(measured: pd.DataFrame) -> pd.DataFrame:
    """An outdated row's parameters have no names, so its benchmark's name carries them."""
    spelled = measured.benchmark + "(" + measured.point + ")"
    named = measured.assign(benchmark=measured.benchmark.where(measured.outdated == "", spelled))
    last = ["place", "outdated"]
    first = named.columns.drop(["point", "depth", "order", "failed", "all_failed", *last])
    return named[[*first, *last]]


def _study_tables(runs: pd.DataFrame, cells: pd.DataFrame) -> dict[str, pd.DataFrame]:
    tables = {}
    if len(failed := runs[runs.failed]):
        tables["Failed runs"] = failed[[*CELL, "seed", "status", "error"]]
    for (context, nodes), rows in cells.groupby(["context", "nodes"]):
        tables[f"{context}, {nodes:,} nodes"] = pd.DataFrame(
            {
                "η": f"{row.eta:g}",
                "method": row.variant,
                "seeds": f"{row.seeds} (+{row.failed} failed)" if row.failed else f"{row.seeds}",
                "wrong labels (%)": with_interval(row.changed_share),
                "estimate (%)": with_interval(row.estimated_noise),
                "validation (%)": with_interval(row.val_accuracy),
                "accuracy (%)": with_interval(row.accuracy, row.accuracy_interval),
                "gain (points)": with_interval(row.gain, row.gain_interval, "+"),
                "corrected ±": with_interval(row.gain_interval_corrected),
                "corrected p": _formatted(row.gain_p_corrected, ".2g"),
                "kept q": _formatted(row.kept_q, ".2f"),
                "final q": _formatted(row.final_q, ".2f"),
                "run (s)": _formatted(row.run_seconds, ".3g"),
                "tried": _formatted(row.settings_tried, ".3g"),
            }
            for row in rows.itertuples()
        ).loc[:, lambda table: (table != "").any()]
    return tables


def _formatted(value: float, form: str) -> str:
    return "" if pd.isna(value) else format(value, form)


def _remarks(runs: pd.DataFrame, cells: pd.DataFrame, tune: Sequence[str]) -> Iterator[str]:
    if tune:
        yield (
            f"For each method and seed, the validation labels chose the {' and '.join(tune)}. "
            "summary.csv says what they chose. A row's validation accuracy is thus too high."
        ).replace("_", " ")
    if (comparisons := cells.gain_p.count()) > 0:
        yield (
            "A gain is over shannon on the same seeds, with its own 95% interval. The corrected "
            f"interval (Bonferroni) and p-value (Holm) allow for this report's {comparisons} "
            f"comparison{'s' if comparisons > 1 else ''}."
        )
    if len(plain := runs[runs.cross_entropy & ~runs.method.map(adapts_q)]):
        yield (
            f"In {len(plain)} of the runs of {', '.join(plain.method.unique())}, the kept step had "
            "q = 1, so this was cross-entropy. Method adaptive-q lowers q where that helps."
        )


def _environment(record: Record) -> str:
    described = record["hardware"] | record["versions"]
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in described.items())


def _save_table(path: Path, table: pd.DataFrame) -> None:
    cells = table.convert_dtypes().astype(object)
    write_csv(path, dict(cells.where(table.notna(), None).items()))


def _save_figure(chart: Chart, out: Path) -> str | None:
    """Returns the PNG in base 64."""
    if chart.figure is None:
        return None
    style.spell_out_missing_signs(chart.figure)
    if layout := chart.figure.get_layout_engine():
        layout.execute(chart.figure)
    chart.figure.set_layout_engine(None)  # Or each file would lay it out again, and draw it twice.
    with naming(pdf := out / f"{chart.name}.pdf"):
        chart.figure.savefig(pdf, metadata={"CreationDate": None})
    with naming(png := out / f"{chart.name}.png"):
        chart.figure.savefig(png, dpi=130)
    return base64.b64encode(png.read_bytes()).decode()
