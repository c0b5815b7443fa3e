"""Words what `annotate` found, for the terminal and the page alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from nas1d.bench.annotation.episodes import Burden, Timeline, burdens
from nas1d.bench.data.readers.names import listed
from nas1d.tui.common.text import clock, counted, one_line, table

BURDEN_NOTE = "A label's share is of the readable time, and an unreadable one's is of all the time."
_MAX_REASONS = 10


def describe_annotations(timelines: Sequence[Timeline], classes: Sequence[str]) -> str:
    """Return how much was annotated, and the burden of each label."""
    return f"{summary(timelines)}\n\n{table(burden_rows(burdens(timelines, classes)))}\n{BURDEN_NOTE}"


def summary(timelines: Sequence[Timeline]) -> str:
    """Return a sentence on how long the records are, and how much of them could be read."""
    seconds = sum(timeline.seconds for timeline in timelines)
    readable = sum(timeline.readable_seconds for timeline in timelines) / seconds
    return f"{counted(len(timelines), 'record')}, {duration(seconds)} long; {share(readable)} could be read."


def burden_rows(found: Sequence[Burden]) -> list[list[str]]:
    """Return the burdens as text, under a header."""
    rows = [["label", "episodes", "time", "share", "longest", "beats"]]
    for label, episodes, seconds, fraction, longest_s, beats in found:
        times = [duration(seconds), share(fraction), duration(longest_s)] if episodes else ["-"] * 3
        rows.append([one_line(label), f"{episodes:,}", *times, "" if beats is None else f"{beats:,}"])
    return rows if any(burden.beats for burden in found) else [row[:-1] for row in rows]


def duration(seconds: float) -> str:
    """Return a length of time as h:mm:ss, or in seconds if it is under a minute."""
    return f"{seconds:.1f} s" if seconds < 60 else clock(seconds)


def share(fraction: float) -> str:
    """Return a percentage that is 0 or 100 only if the fraction is."""
    if 1e-9 < fraction < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < fraction < 1 - 1e-9 else f"{fraction:.1%}"


def describe_failures(failures: Mapping[str, str]) -> str:
    """Return a line for each reason why records were not annotated, with their names."""
    records = defaultdict[str, list[str]](list)
    for record, reason in failures.items():
        records[reason].append(record)
    lines = [f"  {listed(names)}: {one_line(reason)}" for reason, names in records.items()]
    others = sum(map(len, list(records.values())[_MAX_REASONS:]))
    return "\n".join(lines[:_MAX_REASONS] + [f"  and {counted(others, 'other record')}"] * bool(others))
