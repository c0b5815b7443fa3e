"""Describes data before training, in enough detail to catch a file that was misread."""

from collections.abc import Iterator

import numpy as np

from nas1d.bench.data.dataset import PARTS, Dataset
from nas1d.bench.data.features import column_of
from nas1d.bench.data.readers.names import listed
from nas1d.bench.data.splitting.splits import LEFT_OUT, Split, absent_classes, shared_keys, shares
from nas1d.bench.data.wild_cells import SIGNAL_MARGIN, wild_cells
from nas1d.tui.common.text import counted, titled, value_range

_SHARE_TOLERANCE = 0.1
_WILD_CELLS_NAMED = 5


def describe_data(dataset: Dataset, split: Split | None, split_by: str, holdout: float | None = None) -> Iterator[str]:
    """Yield a line on the data's size, task and split, and then a line for each thing to note."""
    shape = dataset.shape
    task = dataset.task.describe(dataset.y, dataset.classes, value_range)
    line = (
        f"{titled(dataset.name, dataset.synthetic)}: {len(dataset.y):,} rows of {counted(shape.length, 'sample')} x "
        f"{counted(shape.channels, 'channel')}, {task}"
    )
    if split:
        line += f"; split by {split_by} into " + ", ".join(f"{len(split.rows(part)):,} {part}" for part in PARTS)
    yield line
    notes = [*dataset.notes, *_wild_notes(dataset)]
    if dataset.positive_codes:
        notes.append(f"The positive class is {dataset.positive}.")
    if (count := len(np.unique(dataset.unit_keys))) < len(dataset.y):
        notes.append(f"Scores pool the rows of each of the {counted(count, dataset.unit)}; --unit row counts rows.")
    if len(dataset.channels) > 1:
        notes.append(f"Channels: {listed(dataset.channels, 12)}.")
    notes += _feature_notes(dataset)
    if dataset.groups is None:
        notes.append(
            "Nothing names the subjects (--group). If one subject has several rows, the scores will be too high."
        )
    if shape.channels > shape.length:
        notes.append("There are more channels than samples. If x is rows x channels x length, swap its last two axes.")
    if split:
        notes += _split_notes(dataset, split, split_by, holdout)
    yield from (f"  {note}" for note in notes)


def _feature_notes(dataset: Dataset) -> Iterator[str]:
    features, names = dataset.inputs.features, dataset.feature_names
    if features is None:
        return
    yield f"Features: {listed(names, 12)}."
    gaps = np.isnan(features).sum(axis=0)
    if named := [f"{count:,} in {column_of(name)}" for name, count in zip(names, gaps, strict=True) if count]:
        yield f"Gaps in the features are filled with the training rows' mean: {listed(named)}."
    is_constant = ~(np.fmin.reduce(features) < np.fmax.reduce(features))
    if is_constant.any():
        yield f"These features never vary, and have no effect: {listed(np.array(names)[is_constant])}."


def _wild_notes(dataset: Dataset) -> Iterator[str]:
    if len(cells := wild_cells(dataset.inputs, SIGNAL_MARGIN)):
        names = dataset.channels or range(dataset.shape.channels)
        named = []
        for row, sample, channel in cells[:_WILD_CELLS_NAMED]:
            in_channel = f", channel {names[channel]}" if len(names) > 1 else ""
            named.append(f"{dataset.inputs.row(row)[sample, channel]:g} at row {row}, sample {sample}{in_channel}")
        yield _wild_note("Cells", named, len(cells))
    if len(rows := dataset.task.wild_rows(dataset.y)):
        yield _wild_note("Labels", [f"{dataset.y[row]:g} at row {row}" for row in rows[:_WILD_CELLS_NAMED]], len(rows))


def _wild_note(things: str, named: list[str], count: int) -> str:
    more = f"; and {count - len(named):,} more" if count > len(named) else ""
    return f"{things} far outside all others are clipped in training (counting from 0): {'; '.join(named)}{more}."


def _split_notes(dataset: Dataset, split: Split, split_by: str, holdout: float | None) -> Iterator[str]:
    for part, absent in absent_classes(dataset, split).items():
        yield f"The {part} part has no row of class {listed(absent, 8)}."
    if dataset.given_split is None or holdout == 0:
        wanted = dict(zip(PARTS, shares(holdout), strict=False))
        if any(abs(np.mean(split.parts == part) - share) > _SHARE_TOLERANCE for part, share in wanted.items()):
            aim = "/".join(f"{100 * share:.0f}" for share in wanted.values())
            yield f"This is far from {aim}, because {split_by}s stay whole, and rows that share samples together."
        if left_out := len(split.rows(LEFT_OUT)):
            yield (
                "Its rows overlap, so they are split in blocks of time. "
                f"Left out: {counted(left_out, 'row')} that would share samples across a cut."
            )
        return
    yield "The given test rows are used, the same in every repeat."
    if left_out := len(split.rows(LEFT_OUT)):
        shared_part = f"samples or a {split_by}" if dataset.split_by_rule and split_by != "row" else "samples"
        yield f"Left out of training: {counted(left_out, 'row')} that share {shared_part} with held-out rows."
    if dataset.groups is not None and split_by != "row" and len(shared := shared_keys(dataset.groups, split.parts)):
        yield f"This standard split has subject {listed(shared)} on both sides."
