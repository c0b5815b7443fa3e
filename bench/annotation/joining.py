"""Joins the scores of a record's rows into its timeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.annotation.episodes import PAUSED, Beats, Episode, Timeline, joined, runs_of
from nas1d.bench.annotation.framing import Framing
from nas1d.bench.annotation.reading.chunks import OpenedRecord
from nas1d.bench.annotation.smoothing import smooth_labels
from nas1d.bench.data.arrays import Floats, Mask
from nas1d.bench.inference.model import Model

TOO_SHORT, NO_BEAT = "too short", "no beat found"
_BEAT_REACH_SECONDS = 2.0  # a beat's label holds no further from it than this


@dataclass(frozen=True)
class Scores:
    """Holds the probabilities of some rows, in order of time."""

    seconds: NDArray[np.float64]  # each row's middle, or its R-peak
    probabilities: Floats

    @classmethod
    def join(cls, parts: "list[Scores]", labels: int) -> "Scores":
        """Return the scores of consecutive parts, of which there may be none."""
        return cls(
            np.concatenate([np.empty(0), *(part.seconds for part in parts)]),
            np.concatenate([np.empty((0, labels), np.float32), *(part.probabilities for part in parts)]),
        )


def make_timeline(
    model: Model, framing: Framing, record: OpenedRecord, scores: Scores, unreadable: list[Episode]
) -> Timeline:
    """Give every moment of a record the labels of the nearest row, or a reason why it has none."""
    end_s = record.stretches[-1][1]
    pauses = [Episode(PAUSED, before[1], after[0]) for before, after in pairwise(record.stretches)]
    unreadable = [*unreadable, *pauses]
    if framing.config.beats:
        for run in list(_between(unreadable, end_s)):
            unreadable += _without_beats(scores.seconds, *run)
    classes = model.metadata.classes
    episodes = []
    for run in list(_between(unreadable, end_s)):
        rows = slice(*scores.seconds.searchsorted(run))
        times = scores.seconds[rows]
        if not len(times):
            unreadable.append(Episode(TOO_SHORT, *run))
            continue
        edges = np.r_[run[0], (times[1:] + times[:-1]) / 2, run[1]]
        has_label = _labels(model, framing, scores.probabilities[rows], np.diff(edges))
        for label, column in zip(classes, has_label.T, strict=True):
            episodes += [Episode(label, float(edges[first]), float(edges[end])) for first, end in runs_of(column)]
    episodes.sort(key=lambda episode: episode.start_s)
    beats = Beats(scores.seconds, model.decide(scores.probabilities).astype(str)) if framing.labels_beats else None
    return Timeline(record.entry.key, end_s, record.frame_rate, episodes, joined(unreadable), beats)


def _labels(model: Model, framing: Framing, probabilities: Floats, seconds: NDArray[np.float64]) -> Mask:
    """Return rows x labels for a run of rows, each of which stands for so many seconds."""
    if framing.labels_beats:
        return np.asarray(model.task.decide(probabilities, model.thresholds)[:, None] == np.arange(len(model.classes)))
    return smooth_labels(probabilities, seconds / framing.evidence_seconds, model.thresholds, model.task.multi_hot)


def _between(spans: list[Episode], end_s: float) -> Iterator[tuple[float, float]]:
    """Yield the start and end of each part of a record that lies outside these spans."""
    start_s = 0.0
    for span in (*joined(spans), Episode("", end_s, end_s)):
        if span.start_s > start_s:
            yield start_s, span.start_s
        start_s = span.end_s


def _without_beats(peaks: NDArray[np.float64], start_s: float, end_s: float) -> list[Episode]:
    """Return the parts of a run that are far from any beat."""
    inside = peaks[slice(*peaks.searchsorted([start_s, end_s]))]
    starts, ends = np.r_[start_s, inside + _BEAT_REACH_SECONDS], np.r_[inside - _BEAT_REACH_SECONDS, end_s]
    is_gap = (ends > starts) & (end_s - start_s > _BEAT_REACH_SECONDS)
    return [Episode(NO_BEAT, *span) for span in zip(starts[is_gap].tolist(), ends[is_gap].tolist(), strict=True)]
