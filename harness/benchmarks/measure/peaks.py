"""Scores the R-peak detector against the beat annotations of MIT-BIH.

python -m nas1d.harness.benchmarks.measure.peaks FOLDER
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wfdb
from sleepecg import detect_heartbeats

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.ecg.detectors.peaks import find_peaks
from nas1d.bench.data.ecg.formats.records import read_record
from nas1d.bench.data.ecg.timeline.annotations import MATCH_SECONDS, read_annotations

# Takes a lead's samples and its rate, and returns the positions of the peaks.
Detector = Callable[[Floats, float], Indices]


class Counts(NamedTuple):
    """Counts a record's annotated beats, the detected peaks, and the matches between them."""

    matches: int
    beats: int
    peaks: int
    peaks_outside_flutter: int


def count_matches(header: Path, detector: Detector) -> Counts:
    """Run a detector on one record, and match each annotated beat with the nearest peak."""
    leads = read_record(header).leads
    lead = leads.get("mlii") or next(iter(leads.values()))
    beats = np.rint(read_annotations(header, "atr", lead.rate).beat_seconds * lead.rate)
    peaks = detector(lead.samples, lead.rate)
    after = np.clip(peaks.searchsorted(beats), 1, len(peaks) - 1)
    nearest = np.where(beats - peaks[after - 1] < peaks[after] - beats, after - 1, after)
    is_close = abs(peaks[nearest] - beats) <= MATCH_SECONDS * lead.rate
    # Ventricular flutter lies between the annotations [ and ], and has no annotated beats.
    annotations = wfdb.read_annotations(header.with_suffix(""), annotator="atr")
    flutter_edges = annotations.sample[np.isin(annotations.symbol, ["[", "]"])]
    return Counts(
        matches=len(np.unique(nearest[is_close])),
        beats=len(beats),
        peaks=len(peaks),
        peaks_outside_flutter=int(np.count_nonzero(flutter_edges.searchsorted(peaks) % 2 == 0)),
    )


def measure(folder: Path, detector: Detector) -> tuple[float, float, float]:
    """Return the sensitivity, the precision, and the precision outside flutter, over all the folder's records."""
    records = [count_matches(header, detector) for header in sorted(folder.glob("*.hea"))]
    total = Counts(*np.sum(records, axis=0))
    return total.matches / total.beats, total.matches / total.peaks, total.matches / total.peaks_outside_flutter


def main() -> None:
    """Score sleepecg's detector alone, and as `prepare` uses it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the WFDB records and their .atr annotations")
    folder = parser.parse_args().folder
    if not any(folder.glob("*.hea")):
        parser.error(f"{folder} has no .hea files; give the folder that holds MIT-BIH's records")
    for name, detector in (("sleepecg alone", detect_heartbeats), ("prepare", find_peaks)):
        sensitivity, precision, outside = measure(folder, detector)
        print(f"{name}: sensitivity {sensitivity:.2%}, precision {precision:.2%} ({outside:.2%} outside flutter)")


if __name__ == "__main__":
    main()
