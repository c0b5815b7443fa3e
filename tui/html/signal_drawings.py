"""Draws timelines and strips as SVG paths. A page has hundreds of them, which Matplotlib would take minutes for."""

from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor

import numpy as np

from nas1d.bench.annotation.episodes import Episode, runs_of
from nas1d.bench.data.ecg.leads import MILLIVOLTS, Lead
from nas1d.tui.common.text import clock, significant

# Every drawing is this wide and high in its own units, and the page stretches it.
WIDTH, HEIGHT = 2000, 400
_COLUMNS = 500  # of a timeline
_MIN_BAR = 0.25  # of a lane's height, so that one beat in a day shows
_MAX_TICKS = 8
_TICK_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_DAY = 24 * 3600
# The large squares of ECG paper.
_SQUARE_SECONDS, _SQUARE_MILLIVOLTS = 0.2, 0.5
_MIN_SQUARES, _MAX_SQUARES = 6, 24


@dataclass(frozen=True)
class Trace:
    """Holds the drawing of one lead."""

    path: str
    grid: str
    caption: str  # its name, and the values that the drawing spans


def lane_path(episodes: list[Episode], seconds: float) -> str:
    """Return bars whose height is the share of each moment that these episodes, in order of time, take up."""
    times = np.array([episode[1:] for episode in episodes])
    totals = np.cumsum(times[:, 1] - times[:, 0])
    elapsed = np.column_stack([np.r_[0, totals[:-1]], totals])
    shares = np.diff(np.interp(np.linspace(0, seconds, _COLUMNS + 1), times.ravel(), elapsed.ravel()))
    shares *= _COLUMNS / seconds
    heights = np.where(shares > 1e-9, np.rint(HEIGHT * (_MIN_BAR + (1 - _MIN_BAR) * shares)), 0).astype(int)
    bars = (f"V{HEIGHT - height}h{len(list(run)) * WIDTH // _COLUMNS}" for height, run in groupby(heights.tolist()))
    return f"M0 {HEIGHT}{''.join(bars)}V{HEIGHT}z"


def ticks(seconds: float) -> list[tuple[float, str]]:
    """Return round times from 0 to `seconds`, each as its place in percent and its text."""
    steps = (step for step in _TICK_SECONDS if seconds / step <= _MAX_TICKS)
    step = next(steps, _DAY * ceil(seconds / _DAY / _MAX_TICKS))
    return [(round(100 * time / seconds, 2), clock(time)) for time in range(0, int(seconds) + 1, step)]


def trace(lead: Lead, on_ecg_paper: bool) -> Trace:
    """Return a lead's line, which breaks where samples are missing."""
    is_known = np.isfinite(lead.samples)
    low, high = (float(extreme(lead.samples[is_known])) if is_known.any() else 0.0 for extreme in (np.min, np.max))
    grid = ""
    if on_ecg_paper and lead.unit == MILLIVOLTS and high - low < _MAX_SQUARES * _SQUARE_MILLIVOLTS:
        first, last = floor(low / _SQUARE_MILLIVOLTS), ceil(high / _SQUARE_MILLIVOLTS)
        spare = max(0, _MIN_SQUARES - (last - first))
        first, last = first - spare // 2, last + spare - spare // 2
        low, high = first * _SQUARE_MILLIVOLTS, last * _SQUARE_MILLIVOLTS
        grid = _grid(columns=len(lead.samples) / lead.rate / _SQUARE_SECONDS, rows=last - first)
    elif low == high:
        low, high = low - 1, high + 1
    places = np.arange(len(lead.samples)) * WIDTH // len(lead.samples)
    lines = []
    for first, end in runs_of(is_known):
        heights = np.rint((high - lead.samples[first:end].astype(float)) / (high - low) * HEIGHT).astype(int)
        # Where samples share a place, their extremes stand for them, so that no peak is lost.
        x, starts = np.unique(places[first:end], return_index=True)
        tops, bottoms = np.minimum.reduceat(heights, starts).tolist(), np.maximum.reduceat(heights, starts).tolist()
        points = zip(x.tolist(), tops, bottoms, strict=True)
        lines.append("M" + "L".join(f"{x} {top}" + f"V{bottom}" * (bottom != top) for x, top, bottom in points))
    return Trace("".join(lines), grid, f"{lead.name}: {significant(low)} to {significant(high)} {lead.unit}".strip())


def _grid(columns: float, rows: int) -> str:
    upright = (f"M{round(column * WIDTH / columns)} 0V{HEIGHT}" for column in range(int(columns) + 1))
    level = (f"M0 {round(row * HEIGHT / rows)}H{WIDTH}" for row in range(rows + 1))
    return "".join((*upright, *level))
