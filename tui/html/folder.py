"""Writes a report's folder: its page, and each table and figure as a file."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nas1d.bench.results.files import refuse_other_files
from nas1d.strategies.core.errors import InputError
from nas1d.tui.common.clinical import NO_DEVICE
from nas1d.tui.common.report_tables import ReportTable
from nas1d.tui.html.canvas import ReportFigure, as_svg
from nas1d.tui.html.formats import write_tables
from nas1d.tui.html.templates import render_page


@dataclass(frozen=True)
class SavedFigure:
    """Holds a figure as the page embeds it, with the path of its file."""

    file: str
    encoded: str  # the SVG in base 64
    caption: str


class ReportFolder:
    """Writes the files of a report. `kind` names the page's template.

    A marker file lists the last report's files, so that only those are ever deleted.
    """

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self._kind = kind
        self._marker = path / f".nas1d-{kind}"
        self._files: set[str] = set()
        self._tables: dict[str, list[tuple[str, ReportTable]]] = defaultdict(list)
        refuse_other_files(path, self._marker, kind)

    def create(self) -> None:
        """Make the folder and its marker file."""
        try:
            (self.path / "figures").mkdir(parents=True, exist_ok=True)
            self._marker.touch()
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}; give another folder as --out") from error

    def add_tables(self, tables: Iterable[ReportTable | None], dataset: str = "") -> list[ReportTable]:
        """Note the tables that are not None for `write` to save, and return them."""
        present = [table for table in tables if table]
        for table in present:
            caption = table.title if dataset in table.title else f"{dataset}: {table.title}"
            self._tables[table.name].append((caption, table))
        return present

    def save_figures(self, figures: Iterable[ReportFigure], dataset: str) -> list[SavedFigure]:
        """Save each figure as an SVG file, and return what the page needs to show it."""
        saved = []
        for figure in figures:
            file = f"figures/{dataset}.{figure.name}.svg"
            svg = as_svg(figure.figure).encode()
            (self.path / file).write_bytes(svg)
            self._files.add(file)
            saved.append(SavedFigure(file=file, encoded=base64.b64encode(svg).decode(), caption=figure.caption))
        return saved

    def write(self, **content: object) -> None:
        """Write the tables and the page, which shows `content`, and delete what is left of the last report."""
        page = render_page(self._kind, **content, footer=NO_DEVICE)
        for name, tables in self._tables.items():
            self._files.update(write_tables(self.path, name, tables))
        (self.path / "index.html").write_text(page, "utf-8")
        stale = set(self._marker.read_text("utf-8").splitlines()) - self._files
        for path in (*self.path.iterdir(), *(self.path / "figures").iterdir()):
            if str(path.relative_to(self.path)) in stale:
                path.unlink()
        self._marker.write_text("\n".join(sorted(self._files)), "utf-8")
