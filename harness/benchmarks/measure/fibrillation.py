"""Scores a model of CinC 2017 on MIT-BIH, by the second: does `annotate` mark atrial fibrillation and flutter?

python -m nas1d.harness.benchmarks.measure.fibrillation MODEL FOLDER

Every record that has lead MLII counts, and time that could not be read counts as not marked.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import wfdb

from nas1d.bench.data.arrays import Mask
from nas1d.harness.api import annotate
from nas1d.tui.common.text import table

_RHYTHMS = ("(AFIB", "(AFL")
_LABEL = "A"


def annotated_seconds(record: Path) -> Mask:
    """Return whether the cardiologists' rhythm is fibrillation or flutter in the middle of each second."""
    header, marks = wfdb.read_header(record), wfdb.read_annotations(record, annotator="atr")
    is_rhythm = np.array(marks.symbol) == "+"
    is_positive = np.isin([note.strip("\0") for note in np.array(marks.aux_note, object)[is_rhythm]], _RHYTHMS)
    middles = (np.arange(header.n_frames // header.fs) + 0.5) * header.fs
    return np.asarray(np.r_[False, is_positive][marks.sample[is_rhythm].searchsorted(middles)])


def marked_seconds(episodes: pl.DataFrame, seconds: int) -> Mask:
    """Return whether the middle of each second lies in one of these episodes, which do not overlap."""
    edges = episodes.select("start_s", "end_s").to_numpy().ravel()
    return np.asarray(edges.searchsorted(np.arange(seconds) + 0.5, "right") % 2 == 1)


def main() -> None:
    """Print the seconds of each record that has a positive or an error, and the scores of all together."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model from `search cinc2017`")
    parser.add_argument("folder", type=Path, help="holds the WFDB records and their .atr annotations")
    parsed = parser.parse_args()
    episodes = annotate(parsed.model, parsed.folder, lead_map={"ECG": "MLII"})
    rows, counts = [["record", "hit", "missed", "false"]], []
    for (record,), own in episodes.group_by("record", maintain_order=True):
        truth = annotated_seconds(parsed.folder / str(record))
        marked = marked_seconds(own.filter(label=_LABEL), len(truth))
        counts.append([(truth & marked).sum(), (truth & ~marked).sum(), (~truth & marked).sum(), len(truth)])
        if any(counts[-1][:3]):
            rows.append([str(record), *map(str, counts[-1][:3])])
    hit, missed, false, seconds = np.sum(counts, axis=0)
    unreadable = episodes.filter(pl.col("label").str.starts_with("unreadable"))
    print(table(rows))
    print(
        f"{len(counts)} records, {seconds:,} s, of which {hit + missed:,} are fibrillation or flutter and "
        f"{(unreadable['end_s'] - unreadable['start_s']).sum():,.0f} could not be read\n"
        f"sensitivity {hit / (hit + missed):.3f}, specificity {1 - false / (seconds - hit - missed):.3f}, "
        f"precision {hit / max(1, hit + false):.3f}"
    )


if __name__ == "__main__":
    main()
