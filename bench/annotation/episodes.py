"""Defines a record's timeline: its episodes, what could not be read, and each label's burden."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Mask, Texts
from nas1d.bench.data.ecg.leads import Lead

UNREADABLE = "unreadable"
PAUSED = "paused"


class Episode(NamedTuple):
    """Says that a label holds from one time to another, in seconds from the record's start."""

    label: str
    start_s: float
    end_s: float

    @property
    def seconds(self) -> float:
        """Return how long it lasts."""
        return self.end_s - self.start_s


class Beats(NamedTuple):
    """Holds the time of each beat's R-peak, and its class."""

    seconds: NDArray[np.float64]
    labels: Texts


@dataclass(frozen=True)
class Timeline:
    """Holds all that was found in one record. Its episodes are in the order of their starts."""

    record: str
    seconds: float  # from its first sample to its last, pauses included
    frame_rate: float  # what its annotation files count in
    episodes: list[Episode]
    unreadable: list[Episode]  # each label is a reason
    beats: Beats | None = None  # where each beat has a class of its own

    @property
    def readable_seconds(self) -> float:
        """Return the time that the model gave an answer for."""
        return max(0.0, self.seconds - sum(span.seconds for span in self.unreadable))

    @property
    def named_unreadable(self) -> list[Episode]:
        """Return the unreadable stretches under the labels that they have beside the episodes."""
        return [span._replace(label=f"{UNREADABLE}: {span.label}") for span in self.unreadable]


@dataclass(frozen=True)
class Strip:
    """Holds the signal around the middle of an episode, as it was recorded."""

    episode: Episode
    start_s: float
    end_s: float
    leads: list[Lead]


@dataclass
class Annotations:
    """Holds the timelines of the records that could be annotated, and why the others could not."""

    timelines: list[Timeline] = field(default_factory=list)
    strips: dict[str, list[Strip]] = field(default_factory=dict)  # for the first records
    failures: dict[str, str] = field(default_factory=dict)


class Burden(NamedTuple):
    """Sums up one label's episodes."""

    label: str
    episodes: int
    seconds: float
    share: float  # of the readable time; for unreadable stretches, of all the time
    longest_s: float
    beats: int | None


def burdens(timelines: Sequence[Timeline], classes: Sequence[str]) -> list[Burden]:
    """Return the burden of each class in these records together, and then of each reason for being unreadable."""
    found, unreadable = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    beats = Counter[str]()
    for timeline in timelines:
        for durations, episodes in ((found, timeline.episodes), (unreadable, timeline.named_unreadable)):
            for episode in episodes:
                durations[episode.label].append(episode.seconds)
        if timeline.beats:
            beats.update(timeline.beats.labels.tolist())

    def burden(label: str, durations: list[float], whole_s: float, beat_count: int | None) -> Burden:
        share = sum(durations) / whole_s if whole_s else 0.0
        return Burden(label, len(durations), sum(durations), share, max(durations, default=0.0), beat_count)

    readable_s = sum(timeline.readable_seconds for timeline in timelines)
    all_s = sum(timeline.seconds for timeline in timelines)
    return [
        *(burden(label, found[label], readable_s, beats[label] if beats else None) for label in classes),
        *(burden(label, unreadable[label], all_s, None) for label in sorted(unreadable)),
    ]


def joined(episodes: Iterable[Episode]) -> list[Episode]:
    """Return episodes that do not overlap in order of time, with those of one label that touch made one."""
    result: list[Episode] = []
    for episode in sorted(episodes, key=lambda episode: episode.start_s):
        if result and (result[-1].label, result[-1].end_s) == (episode.label, episode.start_s):
            episode = episode._replace(start_s=result.pop().start_s)
        result.append(episode)
    return result


def runs_of(mask: Mask) -> list[list[int]]:
    """Return the first index of each run of true values, and the index after its last."""
    runs: list[list[int]] = np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2).tolist()
    return runs
