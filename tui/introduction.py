"""What a study says about its data before it trains: enough to catch a file that was misread."""

from collections.abc import Iterator

import numpy as np

from nas1d.bench.data.dataset import PARTS, Dataset
from nas1d.bench.data.splits import SHARES, Split, absent_classes, copies_across_parts
from nas1d.tui.text import counted, titled

_CLASSES_SHOWN = 8
_SHARE_TOLERANCE = 0.1


def describe_data(dataset: Dataset, split: Split, split_by: str) -> Iterator[str]:
    shape, rows = dataset.shape, len(dataset.y)
    sizes = [len(split.rows(part)) for part in PARTS]
    classes = ", ".join(dataset.classes[:_CLASSES_SHOWN]) + (", ..." if shape.outputs > _CLASSES_SHOWN else "")
    yield (
        f"{titled(dataset.name, dataset.synthetic)}: {rows:,} rows of {counted(shape.length, 'sample')} x "
        f"{counted(shape.channels, 'channel')}, {shape.outputs} classes ({classes}); split by {split_by} into "
        + ", ".join(f"{size:,} {part}" for size, part in zip(sizes, PARTS, strict=True))
    )
    if dataset.unused:
        yield f"  Not used: {', '.join(dataset.unused)}."
    if dataset.groups is None:
        yield "  No groups array names the subjects. If one subject has several rows, the scores will be too high."
    if shape.channels > shape.length:
        yield "  There are more channels than samples. If x is rows x channels x length, swap its last two axes."
    for part, absent in absent_classes(dataset, split).items():
        yield f"  The {part} part has no row of class {', '.join(absent)}."
    if dataset.given_split is not None:
        yield "  The file's own split is used; every repeat has the same test rows."
        if copies := copies_across_parts(dataset, split):
            yield f"  It puts copies of {counted(copies, 'row')} in more than one part, so the scores will be too high."
    elif np.abs(np.array(sizes) / rows - SHARES).max() > _SHARE_TOLERANCE:
        yield f"  This is far from 70/20/10, because {split_by}s stay whole, and those with an identical row together."
