"""Describes a data set and its split for `inspect`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nas1d.bench.data.dataset import PARTS, Dataset
from nas1d.bench.data.splitting.splits import Split
from nas1d.tui.common.label_tables import label_count_rows
from nas1d.tui.common.sketch import sketch
from nas1d.tui.common.text import table, value_range
from nas1d.tui.console.introduction import describe_data

_MAX_SKETCHES = 20
_MAX_LABEL_SKETCHES = 5


def inspection_json(dataset: Dataset, split: Split | None, split_by: str) -> dict[str, Any]:
    """Return what `inspect --json` prints. `split` is None if the data cannot be split."""
    sizes = {part: len(split.rows(part)) for part in PARTS} if split else None
    return dataset.describe() | {"rate": dataset.rate, "split_by": split_by, "split": sizes}


def inspection_text(dataset: Dataset, split: Split | None, split_by: str) -> Iterator[str]:
    """Yield the lines that `inspect` prints, with a sketch of one signal for each class."""
    yield from describe_data(dataset, split, split_by)
    parts = {"all": np.arange(len(dataset.y))} | ({part: split.rows(part) for part in PARTS} if split else {})
    titles = dataset.task.stratum_names(dataset.y, dataset.classes, value_range)
    if dataset.task.multi_hot:
        lines = label_count_rows(dataset, parts)
    else:
        counts = np.array([np.bincount(dataset.strata[rows], minlength=len(titles)) for rows in parts.values()]).T
        lines = [[title, *(f"{count:,}" for count in row)] for title, row in zip(titles, counts, strict=True)]
    lines.append(["rows", *(f"{len(rows):,}" for rows in parts.values())])
    if dataset.groups is not None:
        lines.append(["subjects", *(f"{len(np.unique(dataset.groups[rows])):,}" for rows in parts.values())])
    yield "\n" + table([[dataset.task.stratum_heading, *parts], *lines])
    # Test rows are not for looking at.
    shown = parts.get("train", parts["all"])
    for row in dataset.examples(shown)[: _MAX_LABEL_SKETCHES if dataset.task.multi_hot else _MAX_SKETCHES]:
        samples = dataset.inputs.row(row)[:, 0]
        channel = dataset.channels[0] if dataset.channels else "the first channel"
        which = f", {channel}" if dataset.shape.channels > 1 else ""
        yield f"\n{titles[dataset.strata[row]]} (row {row}{which}; from {samples.min():.3g} to {samples.max():.3g})"
        yield from sketch(samples)
    yield f"\nFingerprint {dataset.fingerprint}"
