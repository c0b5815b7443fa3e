"""The conclusion, the box plots and the tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import ScrollableContainer

from nas1d.bench.analysis.study_analysis import StudyAnalysis, analyse_study
from nas1d.bench.analysis.summary import SCORE_COLUMNS
from nas1d.bench.results.reading import Results
from nas1d.tui.app.chart import colour
from nas1d.tui.app.pane import Pane, PlainText, View, in_background
from nas1d.tui.common.conclusion import best_model_line, conclusion
from nas1d.tui.common.label_tables import label_table
from nas1d.tui.common.report_tables import ReportTable, rank_table, run_tables, trial_tables
from nas1d.tui.common.text import clock, printable, score, table
from nas1d.tui.console.outcome import describe_outcome
from nas1d.tui.console.summary import NOTHING_ENDED

# Some text, and its class in the stylesheet.
Part = tuple[str | Text, str]
_MAX_BOX_PLOT_WIDTH = 90


def box_plots(analysis: StudyAnalysis, column: str, width: int) -> Text:
    """Return a box plot of this column for each strategy's runs."""
    runs, margin = analysis.runs.drop_nulls(column), max(map(len, analysis.strategies))
    low, high = min(runs[column]), max(runs[column])
    width = max(20, min(width, _MAX_BOX_PLOT_WIDTH) - margin - 2)
    lines = []
    for (name,), strategy_runs in runs.group_by("strategy", maintain_order=True):
        marks = np.quantile(strategy_runs[column].to_numpy(), [0, 0.25, 0.5, 0.75, 1])
        minimum, lower, median, upper, maximum = np.rint((marks - low) / (high - low or 1) * (width - 1)).astype(int)
        cells = np.full(width, " ")
        cells[minimum : maximum + 1] = "─"
        cells[minimum] = "├"
        cells[maximum] = "┤"
        cells[lower : upper + 1] = "▒"
        cells[median] = "█"
        lines.append(
            Text(f"{name:{margin}}  {''.join(cells)}", colour(list(analysis.results.repeats).index(str(name))))
        )
    first, last = map(clock if column == "wall_s" else score, (low, high))
    return Text("\n").join([*lines, Text(f"{'':{margin}}  {first}{last:>{width - len(first)}}", "dim")])


class ResultsPane(Pane):
    """Shows the conclusion, the box plots and all the tables."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.analyses: list[StudyAnalysis] | None = None  # once it shows all of them
        self._shown = 0

    def compose(self) -> ComposeResult:
        """Lay out the widgets."""
        yield ScrollableContainer(PlainText("Computing the statistics…", id="waiting"))

    def show(self) -> None:
        """Compute the statistics again if a run has ended or the width has changed."""
        results, width = self.view.live.results, self.app.size.width - 4
        if self.has_changed(results, width):
            self._shown, self.analyses = 0, None
            in_background(self, partial(self._parts, results, width), self._on_result)

    def _on_result(self, part: Part | list[StudyAnalysis]) -> None:
        """Put a part in the place of the earlier one, so that the view does not jump when a run ends."""
        *shown, waiting = self.query(PlainText)
        waiting.display = not isinstance(part, list)
        if isinstance(part, list):
            self.analyses = part
            for stale in shown[self._shown :]:
                stale.remove()
            return
        if self._shown == len(shown):
            shown.append(PlainText())
            self.query_one(ScrollableContainer).mount(shown[-1], before=waiting)
        text, css_class = part
        shown[self._shown].set_classes(css_class).set_text(text)
        self._shown += 1

    def _parts(self, results: Results, width: int) -> Iterator[Part | list[StudyAnalysis] | None]:
        """Yield each part to show as it is computed, and last the analyses."""
        analyses = analyse_study(results, memo=self.view.memo)
        if not analyses:
            yield NOTHING_ENDED, ""
        for analysis in analyses:
            if results.folder.of_search:
                yield describe_outcome(analysis, has_room=True), ""
            else:
                yield from self._study(analysis, width)
        if ranked := rank_table(analyses):
            yield from _table_parts(ranked)
        yield analyses

    def _study(self, analysis: StudyAnalysis, width: int) -> Iterator[Part | None]:
        """Yield the parts for one data set of a study."""
        verdict, *limits = conclusion(analysis)
        yield verdict, "verdict"
        part = analysis.compared_on
        for title, column in ((f"{part} {analysis.metric}".capitalize(), SCORE_COLUMNS[part]), ("Run time", "wall_s")):
            if analysis.runs[column].count() > 1:
                yield f"{title}: minimum, quartiles, median and maximum", "heading"
                yield box_plots(analysis, column, width), "table"
        yield "\n".join([*limits, best_model_line(analysis)]), "limits"
        for report_table in run_tables(analysis):
            yield from _table_parts(report_table)
        if analysis.task.multi_hot and (tested := analysis.best_test_metrics) and (by_label := label_table(tested)):
            yield from _table_parts(replace(by_label, title=f"The best model. {by_label.title}"))
        # A run at a time, so that leaving need not wait for all of them.
        for run_id in analysis.runs["run_id"]:
            with self.view.analysing:
                analysis.improvements(run_id)
                analysis.energy_kwh(run_id)
            yield None
        for report_table in trial_tables(analysis):
            yield from _table_parts(report_table)


def _table_parts(report_table: ReportTable) -> Iterator[Part]:
    """Yield a table's title, rows and note."""
    yield report_table.title, "heading"
    if len(report_table.rows) > 1:
        text = Text(printable(table(report_table.rows, report_table.labels)))
        text.stylize("underline", 0, text.plain.index("\n"))
        yield text, "table"
    yield report_table.note, "note"
