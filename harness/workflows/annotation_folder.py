"""Writes the files of `annotate`, and never among other files."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from nas1d.bench.annotation.episodes import Annotations, Burden, Timeline, burdens
from nas1d.bench.annotation.framing import Framing
from nas1d.bench.annotation.wfdb_file import EXTENSION, annotation_file
from nas1d.bench.results.files import atomic_write, refuse_other_files
from nas1d.bench.results.metadata.model import ModelMetadata
from nas1d.strategies.core.errors import InputError
from nas1d.tui.common.text import csv_text
from nas1d.tui.html.annotation_page import annotation_page

_DECIMALS = 3
_SHARE_DECIMALS = 6


class AnnotationFolder:
    """Holds an annotation's files. A marker file lists the last one's, so that only those are ever deleted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._marker = path / ".nas1d-annotation"
        refuse_other_files(path, self._marker, "annotation")
        # It is made only when there is something to save, which may be after minutes.
        existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"cannot write to {path}; give another folder as --out")

    def save(self, annotations: Annotations, model: ModelMetadata, framing: Framing, title: str) -> None:
        """Write the tables, each record's annotation file and the page, and delete what is left of the last ones."""
        timelines = annotations.timelines
        names = [f"{timeline.record}.{EXTENSION}" for timeline in timelines]
        self._path.mkdir(parents=True, exist_ok=True)
        earlier = set(self._marker.read_text("utf-8").split("\n")) if self._marker.exists() else set()
        for path in self._path.rglob(f"*.{EXTENSION}"):
            if str(path.relative_to(self._path)) in earlier:
                path.unlink()
        self._marker.write_text("\n".join(names), "utf-8")
        for name, timeline in zip(names, timelines, strict=True):
            # Records of one name in several folders keep those folders.
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._path / name).write_bytes(annotation_file(timeline))
        self._write("episodes.csv", csv_text(episodes_table(timelines)))
        self._write("burden.csv", csv_text(_burden_table(timelines, model.classes)))
        self._write("index.html", annotation_page(title, annotations, model, framing))

    def _write(self, name: str, text: str) -> None:
        with atomic_write(self._path / name) as file:
            file.write(text.encode())


def episodes_table(timelines: Sequence[Timeline]) -> pl.DataFrame:
    """Return the content of episodes.csv, in the order of the records and of time."""
    rows = [
        (timeline.record, *episode)
        for timeline in timelines
        for episode in sorted((*timeline.episodes, *timeline.named_unreadable), key=lambda episode: episode.start_s)
    ]
    schema = {"record": pl.String, "label": pl.String, "start_s": pl.Float64, "end_s": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col(pl.Float64).round(_DECIMALS))


def _burden_table(timelines: Sequence[Timeline], classes: Sequence[str]) -> pl.DataFrame:
    rows = [(timeline.record, *burden) for timeline in timelines for burden in burdens([timeline], classes)]
    frame = pl.DataFrame(rows, ["record", *Burden._fields], orient="row", infer_schema_length=None)
    frame = frame.with_columns(pl.col("seconds", "longest_s").cast(float).round(_DECIMALS))
    frame = frame.with_columns(pl.col("share").round(_SHARE_DECIMALS))
    return frame if frame["beats"].count() else frame.drop("beats")
