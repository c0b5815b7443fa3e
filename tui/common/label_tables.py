"""Words the labels of multi-label data as tables, and keeps those short enough for a terminal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nas1d.bench.analysis.test_metrics import TestMetrics
from nas1d.bench.data.arrays import Indices
from nas1d.bench.data.dataset import Dataset
from nas1d.bench.data.readers.names import listed
from nas1d.bench.tasks.multilabel import NO_LABEL
from nas1d.tui.common.clinical import TITLES, size_of, title_of
from nas1d.tui.common.report_tables import ReportTable
from nas1d.tui.common.text import counted

_MAX_COUNTS = 25
_MAX_CONSOLE_ROWS = 12
_METRICS = ("auroc", "auprc", "sensitivity", "specificity", "ppv", "f1")


def label_count_rows(dataset: Dataset, parts: Mapping[str, Indices]) -> list[list[str]]:
    """Return each label's rows in each part, the commonest first. Of many labels, the middle ones are left out."""
    counts = np.array([dataset.y[rows].sum(axis=0, dtype=np.int64) for rows in parts.values()]).T
    order = np.argsort(-counts[:, 0], kind="stable")
    lines = [[dataset.classes[label], *(f"{count:,}" for count in counts[label])] for label in order]
    if len(lines) > _MAX_COUNTS:
        half = _MAX_COUNTS // 2
        lines[half:-half] = [[f"({len(lines) - 2 * half} more)", *["..."] * len(parts)]]
    if (is_bare := dataset.y.sum(axis=1) == 0).any():
        lines.append([NO_LABEL, *(f"{is_bare[rows].sum():,}" for rows in parts.values())])
    return lines


def label_table(tested: TestMetrics) -> ReportTable | None:
    """Return a row of metrics for each label, the lowest AUROC first, or None if the task is not multi-label."""
    if not tested.task.multi_hot:
        return None
    frame = tested.by_label(_METRICS).sort("auroc", nulls_last=True, maintain_order=True)
    columns = ["threshold", *_METRICS]
    rows = [
        [row["label"], f"{row['positives']:,}", *(_rounded(row[name]) for name in columns)]
        for row in frame.iter_rows(named=True)
    ]
    return ReportTable(
        name="labels",
        title=f"Each label of {title_of(tested)}, on {size_of(tested)}, the lowest AUROC first",
        frame=frame.select(pl.lit(tested.dataset.name).alias("dataset"), pl.all(), unit=pl.lit(tested.unit)),
        rows=[["label", "positives", *(TITLES.get(name, name) for name in columns)], *rows],
        note=unscored_note(tested),
    )


def abridged(table: ReportTable, where: str) -> ReportTable:
    """Return the table's first rows. Its note says `where` the others are."""
    if (more := len(table.rows) - 1 - _MAX_CONSOLE_ROWS) <= 1:
        return table
    note = f"... and {more:,} more, {where}. {table.note}".strip()
    return replace(table, rows=table.rows[: 1 + _MAX_CONSOLE_ROWS], note=note)


def unscored_note(tested: TestMetrics, most: int = 30) -> str:
    """Return a sentence that names the labels which are left out of the mean, or no text if none is."""
    if not (names := tested.unscored_labels):
        return ""
    verb = "lacks" if len(names) == 1 else "lack"
    return (
        f"The mean leaves out {counted(len(names), 'label')} that {verb} a positive or a negative "
        f"test {tested.unit}: {listed(names, most)}."
    )


def _rounded(value: Any) -> str:
    return "-" if value is None else f"{value:.3f}"
