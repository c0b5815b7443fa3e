"""Reads a few seconds of a record's longest episodes, for the page to show."""

from collections import defaultdict
from dataclasses import replace
from heapq import nlargest
from operator import attrgetter

from nas1d.bench.annotation.episodes import PAUSED, UNREADABLE, Episode, Strip, Timeline
from nas1d.bench.annotation.framing import Framing
from nas1d.bench.annotation.reading.chunks import OpenedRecord, opened
from nas1d.bench.data.ecg.cutting import chosen_leads
from nas1d.bench.data.ecg.detectors.quality import MISSING

_ECG_SECONDS = 10.0
_MAX_LEADS = 3
_ROWS_SHOWN = 4  # of another signal's windows
_NOTHING_TO_SEE = (f"{UNREADABLE}: {PAUSED}", f"{UNREADABLE}: {MISSING}")


def read_strips(record: OpenedRecord, timeline: Timeline, framing: Framing, per_label: int) -> list[Strip]:
    """Return strips of each label's longest episodes, and of the longest stretch for each reason to be unreadable."""
    config = framing.config
    seconds = _ECG_SECONDS if config.ecg else framing.row_seconds * (_ROWS_SHOWN if config.window else 1)
    strips = []
    for episode in (*_longest(timeline.episodes, per_label), *_longest(timeline.named_unreadable, 1)):
        if episode.label in _NOTHING_TO_SEE:
            continue
        middle_s = (episode.start_s + episode.end_s) / 2
        first_s, last_s = next(stretch for stretch in record.stretches if middle_s <= stretch[1])
        start_s = max(first_s, min(middle_s - seconds / 2, last_s - seconds))
        end_s = min(last_s, start_s + seconds)
        leads = chosen_leads(opened(record.entry).read(start_s, end_s), config)[:_MAX_LEADS]
        # A view would keep the whole record in memory.
        copies = [replace(lead, samples=lead.samples.copy(), sources=()) for lead in leads]
        strips.append(Strip(episode, start_s, end_s, copies))
    return strips


def _longest(episodes: list[Episode], count: int) -> list[Episode]:
    """Return each label's longest episodes, in order of label and of time."""
    by_label = defaultdict[str, list[Episode]](list)
    for episode in episodes:
        by_label[episode.label].append(episode)
    return sorted(episode for same in by_label.values() for episode in nlargest(count, same, attrgetter("seconds")))
