"""A study's statistics as plain text."""

import textwrap
from collections.abc import Iterator, Sequence

from nas1d.bench.analysis.findings import Findings, study_findings
from nas1d.bench.results.reading import Results
from nas1d.tui.conclusion import best_model_line, conclusion
from nas1d.tui.exhibits import Exhibit, exhibits, rank_exhibit
from nas1d.tui.outcome import describe_outcome
from nas1d.tui.text import table

NOTHING_ENDED = "No run has ended yet."
_WIDTH = 100


def summarise(results: Results, every: Sequence[Findings] | None = None) -> str:
    """What `run` or `search` prints at its end."""
    if not (every := study_findings(results) if every is None else every):
        return NOTHING_ENDED
    if results.folder.of_search:
        return describe_outcome(every[0])
    sections = [section for findings in every for section in _sections(findings)]
    return "\n\n".join([*sections, *([_as_text(ranked)] if (ranked := rank_exhibit(every)) else [])])


def _sections(findings: Findings) -> Iterator[str]:
    yield from map(_as_text, exhibits(findings))
    yield from map(_wrapped, conclusion(findings))
    yield best_model_line(findings)


def _as_text(exhibit: Exhibit) -> str:
    body = table(exhibit.rows, exhibit.labels) if len(exhibit.rows) > 1 else ""
    return "\n".join(filter(None, [exhibit.title, body, _wrapped(exhibit.note)]))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
