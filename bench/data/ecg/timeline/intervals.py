"""Holds labelled stretches of a record's time, and finds the labels of the rows that lie in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Indices, Texts
from nas1d.bench.data.labels.label_lists import SEPARATOR

Seconds = NDArray[np.float64]

UNLABELLED = "outside the labelled time"
SPANS_A_CHANGE = "spans a label's start or end"
ROUNDING_SECONDS = 1e-6


@dataclass(frozen=True)
class Intervals:
    """Holds stretches of time, each from its start up to but not including its end, and their labels."""

    starts: Seconds
    ends: Seconds
    labels: Texts

    def with_background(self, label: str) -> "Intervals":
        """Return the intervals, and further ones with this label for all the time that they leave out."""
        order = np.argsort(self.starts)
        starts = np.r_[-np.inf, np.maximum.accumulate(self.ends[order])]
        ends = np.r_[self.starts[order], np.inf]
        is_gap = starts < ends
        return Intervals(
            starts=np.r_[self.starts, starts[is_gap]],
            ends=np.r_[self.ends, ends[is_gap]],
            labels=np.concatenate([self.labels, np.full(is_gap.sum(), label)]),
        )

    def merged(self, max_gap: float) -> "Intervals":
        """Return the intervals, with those of one label joined where they overlap or all but touch."""
        starts: list[float] = []
        ends: list[float] = []
        labels: list[str] = []
        for label, start, end in sorted(
            zip(self.labels.tolist(), self.starts.tolist(), self.ends.tolist(), strict=True)
        ):
            if labels and label == labels[-1] and start <= ends[-1] + max_gap:
                ends[-1] = max(ends[-1], end)
            else:
                starts.append(start)
                ends.append(end)
                labels.append(label)
        return Intervals(np.array(starts), np.array(ends), np.array(labels, str))


def label_spans(
    intervals: Intervals, starts: Seconds, length: float, min_share: float, slack: float
) -> tuple[Texts, Texts]:
    """Return each span's labels, joined if there are several, and the reason if it has none. `starts` must rise.

    A span has a label that covers `min_share` of it, less `slack` seconds, and in any case over half. It has no labels
    if some other label is neither on nor off for that much of it.
    """
    intervals = intervals.merged(max_gap=slack + ROUNDING_SECONDS)
    names, codes = np.unique(intervals.labels, return_inverse=True)
    of_pair, spans = _touching_pairs(intervals, starts, length)
    overlaps = np.minimum(intervals.ends[of_pair], starts[spans] + length)
    overlaps -= np.maximum(intervals.starts[of_pair], starts[spans])
    keys, inverse = np.unique(spans * len(names) + codes[of_pair], return_inverse=True)
    spans, codes = np.divmod(keys, max(1, len(names)))
    covered = np.bincount(inverse, overlaps)
    needed = max(min_share * length - slack - ROUNDING_SECONDS, length / 2 + ROUNDING_SECONDS)
    is_on = covered >= needed
    labels = _joined_labels(spans[is_on], names[codes[is_on]], count=len(starts))
    is_touched = np.isin(np.arange(len(starts)), spans[covered > slack + ROUNDING_SECONDS])
    is_unclear = np.isin(np.arange(len(starts)), spans[~is_on & (covered > length - needed)])
    reasons = np.select([is_unclear | (is_touched & (labels == "")), labels == ""], [SPANS_A_CHANGE, UNLABELLED], "")
    return np.where(reasons == "", labels, ""), reasons


def label_spans_by_events(times: Seconds, labels: Texts, starts: Seconds, length: float) -> Texts:
    """Return, for each span, the labels of the events within it, joined. `starts` must rise."""
    # An event at a span's very start is within it, and one at its very end is not.
    moments = times + ROUNDING_SECONDS
    events, spans = _touching_pairs(Intervals(moments, moments, labels), starts, length)
    return _joined_labels(spans, labels[events], count=len(starts))


def _joined_labels(spans: Indices, labels: Texts, count: int) -> Texts:
    """Return the distinct labels of each of `count` spans as one text, given pairs of a span and a label."""
    lists: list[set[str]] = [set() for _ in range(count)]
    for span, label in zip(spans.tolist(), labels.tolist(), strict=True):
        lists[span].add(label)
    return np.array([SEPARATOR.join(sorted(names)) for names in lists], str)


def _touching_pairs(intervals: Intervals, starts: Seconds, length: float) -> tuple[Indices, Indices]:
    """Return the number of the interval, and of the span, in each pair of them that share some time."""
    firsts = starts.searchsorted(intervals.starts - length, "right")
    counts = starts.searchsorted(intervals.ends) - firsts
    of_pair = np.repeat(np.arange(len(counts)), counts)
    return of_pair, np.arange(len(of_pair)) + (firsts - np.cumsum(counts) + counts)[of_pair]
