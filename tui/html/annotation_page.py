"""Makes the page of `annotate`: each label's burden, and each record's timeline and strips."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import cycle
from typing import Any

from nas1d.bench.annotation.episodes import UNREADABLE, Annotations, Episode, Strip, Timeline, burdens, joined
from nas1d.bench.annotation.framing import Framing
from nas1d.bench.results.metadata.model import ModelMetadata
from nas1d.tui.common.clinical import NO_DEVICE
from nas1d.tui.common.text import clock, titled
from nas1d.tui.console.annotation import BURDEN_NOTE, burden_rows, duration, share, summary
from nas1d.tui.html import signal_drawings as drawings
from nas1d.tui.html.templates import render_page

# Okabe and Ito's, without the greys, which stand for what could not be read.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_GREY = "#8c959f"


def annotation_page(title: str, annotations: Annotations, model: ModelMetadata, framing: Framing) -> str:
    """Return the page. It shows the records that have strips, and sums up all of them."""
    timelines, classes = annotations.timelines, model.classes
    # The normal class has the first lane and the calmest colour, and its strips follow those of the findings.
    normal = classes[model.pooling.normal] if model.pooling and model.pooling.normal is not None else None
    colours = dict(zip(sorted(classes, key=lambda label: label != normal), cycle(_COLOURS)))
    records = [
        {
            "name": timeline.record,
            "summary": f"{duration(timeline.seconds)} long; "
            f"{share(timeline.readable_seconds / timeline.seconds)} could be read.",
            "lanes": _lanes(timeline, colours),
            "ticks": drawings.ticks(timeline.seconds),
            "burden": burden_rows([burden for burden in burdens([timeline], classes) if burden.episodes]),
            "strips": [
                _strip(strip, colours, bool(framing.config.ecg))
                for strip in sorted(strips, key=lambda strip: strip.episode.label == normal)
            ],
        }
        for timeline in timelines
        if (strips := annotations.strips.get(timeline.record)) is not None
    ]
    return render_page(
        "annotation",
        title=title,
        summary=summary(timelines),
        burden=burden_rows(burdens(timelines, classes)),
        burden_note=BURDEN_NOTE,
        failures=annotations.failures,
        records=records,
        left_out=len(timelines) - len(records),
        is_ecg=framing.config.ecg,
        footer=NO_DEVICE if framing.config.ecg else "",
        size=(drawings.WIDTH, drawings.HEIGHT),
        model={
            "run": model.run_id,
            "trained on": titled(model.dataset, model.synthetic),
            "reads": ", ".join(framing.config.leads),
            "judges": _rows_in_words(framing),
        },
    )


def _rows_in_words(framing: Framing) -> str:
    if framing.config.beats:
        return "each beat by itself" if framing.labels_beats else "beats, which are smoothed over time"
    return f"{duration(framing.row_seconds)} at a time; episodes much shorter than that are lost"


def _lanes(timeline: Timeline, colours: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """Return the label, the colour and the drawing of each lane that has something in it."""
    episodes = defaultdict[str, list[Episode]](list)
    for episode in timeline.episodes:
        episodes[episode.label].append(episode)
    lanes = [(label, colour, episodes[label]) for label, colour in colours.items()]
    lanes.append((UNREADABLE, _GREY, joined(timeline.unreadable)))
    return [(label, colour, drawings.lane_path(spans, timeline.seconds)) for label, colour, spans in lanes if spans]


def _strip(strip: Strip, colours: Mapping[str, str], is_ecg: bool) -> dict[str, Any]:
    episode, seconds = strip.episode, strip.end_s - strip.start_s
    first, last = (min(1, max(0, (time - strip.start_s) / seconds)) * drawings.WIDTH for time in episode[1:])
    return {
        "label": episode.label,
        "colour": colours.get(episode.label, _GREY),
        "caption": f"from {clock(episode.start_s)}, for {duration(episode.seconds)}",
        "shown": f"{clock(strip.start_s)} to {clock(strip.end_s)}",
        "shade": (round(first), round(last - first)),
        "traces": [drawings.trace(lead, is_ecg) for lead in strip.leads],
    }
