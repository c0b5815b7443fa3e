"""Turns a chunk into the pieces that a model can be given: beats, or runs of readable signal."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nas1d.bench.annotation.episodes import Episode
from nas1d.bench.annotation.framing import Framing, row_starts
from nas1d.bench.annotation.reading.chunks import Chunk, Failure, opened
from nas1d.bench.annotation.reading.readability import Readability
from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.ecg.cutting import DroppedError, chosen_leads, cut_record
from nas1d.bench.data.ecg.detectors.quality import bad_samples_by_lead, missing_samples
from nas1d.bench.data.ecg.formats.records import UnreadableError
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.ecg.metadata import Metadata
from nas1d.bench.data.ecg.side_features import with_record_features
from nas1d.bench.data.gaps import fill_channel
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.units import Units
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.screening import kind_of

_MAX_BRIDGED_SECONDS = 10  # filters and the detector of peaks run on through a shorter fault
_BASELINE_SECONDS = 3


@dataclass(frozen=True)
class BeatRows:
    """Holds readable beats, as the model takes them."""

    peaks: NDArray[np.float64]  # in seconds
    inputs: Inputs


@dataclass(frozen=True)
class Run:
    """Holds an unbroken run of readable signal, resampled and filtered, with its record's side features."""

    start_s: float
    samples: Floats  # samples x channels
    features: Floats | None  # one row

    def inputs(self, model: Model, framing: Framing, starts: Indices) -> Inputs:
        """Return the rows that begin at these samples, as the model takes them."""
        features = None if self.features is None else self.features.repeat(len(starts), axis=0)
        return model.conform_rows(framing.rows(self.samples, starts), (), features, framing.config.feature_names)


@dataclass
class ChunkSignal:
    """Holds a chunk's readable pieces, and says what is wrong with the rest."""

    pieces: list[BeatRows | Run] = field(default_factory=list)
    unreadable: list[Episode] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # for each row, as in `Screening`


def read_chunk(model: Model, framing: Framing, chunk: Chunk) -> ChunkSignal | Failure:
    """Read a chunk, find what cannot be read in it, and prepare the rest as the model's training rows were."""
    try:
        record = opened(chunk.entry).read(*chunk.read)
        leads = chosen_leads(record, framing.config)
    except (UnreadableError, DroppedError) as error:
        return Failure(str(error))
    return _Cutter(model, framing, chunk, chunk.entry.over(record.metadata)).cut(leads)


def _on_baseline(lead: Lead, level: float) -> Lead:
    """Return an ECG with this level in place of its moving average.

    An ECG's offset and drift say nothing about the heart, and devices that record for seconds filter them out. A model
    that was trained on those fails wholly on a Holter's offset of half a millivolt.
    """
    samples = fill_channel(np.where(np.isfinite(lead.samples), lead.samples, np.nan))
    average = ndimage.uniform_filter1d(samples, max(1, round(_BASELINE_SECONDS * lead.rate)))
    return replace(lead, samples=samples - average + np.float32(level))


class _Cutter:
    """Cuts one chunk, and marks what is unreadable on the way."""

    def __init__(self, model: Model, framing: Framing, chunk: Chunk, metadata: Metadata) -> None:
        self._model, self._framing, self._chunk, self._metadata = model, framing, chunk, metadata
        self._config = framing.config
        self._readability = Readability(*chunk.read, self._config.rate)
        self._result = ChunkSignal()

    def cut(self, leads: list[Lead]) -> ChunkSignal:
        """Return what the chunk's leads hold."""
        chunk, readability = self._chunk, self._readability
        found = bad_samples_by_lead(leads) if self._config.ecg else map(missing_samples, leads)
        for lead, faults in zip(leads, found, strict=True):
            for fault, is_bad in faults.items():
                readability.mark_samples(is_bad, lead.rate, fault)
        for span in readability.readable(bridged_s=_MAX_BRIDGED_SECONDS):
            first_s, last_s = (seconds - chunk.read[0] for seconds in span)
            parts = [lead.part(round(first_s * lead.rate), round(last_s * lead.rate)) for lead in leads]
            if self._framing.baseline:
                parts = list(map(_on_baseline, parts, self._framing.baseline))
            # What is too short for a row, or has no beat, is named once the whole record's rows are known.
            with suppress(DroppedError):
                (self._add_beats if self._config.beats else self._add_runs)(parts, span[0])
        for reason, start_s, end_s in readability.unreadable():
            if start_s < chunk.end_s and end_s > chunk.start_s:
                self._result.unreadable.append(Episode(reason, max(start_s, chunk.start_s), min(end_s, chunk.end_s)))
        return self._result

    def _add_beats(self, leads: list[Lead], start_s: float) -> None:
        config = self._config
        rows = cut_record(leads, config, unjudged=config.leads)
        assert rows.peaks is not None
        peaks, starts_s = start_s + rows.peaks, start_s + rows.starts / config.rate
        ends_s = starts_s + self._framing.row_seconds
        kept = np.flatnonzero((rows.faults == "") & self._readability.are_readable(starts_s, ends_s))
        if not len(kept):
            return
        features = with_record_features(rows.features, len(rows.x), config, self._metadata)

        def inputs(beats: Indices) -> Inputs:
            own_features = None if features is None else features[beats]
            return self._model.conform_rows(rows.x[beats], (), own_features, config.feature_names)

        self._screen(inputs(kept), starts_s[kept])
        kept = kept[self._chunk.holds(peaks[kept]) & self._readability.are_readable(starts_s[kept], ends_s[kept])]
        if len(kept):
            self._result.pieces.append(BeatRows(peaks[kept], inputs(kept)))

    def _add_runs(self, leads: list[Lead], start_s: float) -> None:
        config, framing = self._config, self._framing
        whole = replace(config, window=None, stride=None, padded_from=None)
        samples = cut_record(leads, whole, unjudged=config.leads).x[0]
        signal = Run(start_s, samples, with_record_features(None, 1, config, self._metadata))
        for run in self._readable_runs(signal):
            starts = row_starts(len(run.samples), framing.length, framing.length, round(run.start_s * config.rate))
            self._screen(run.inputs(self._model, framing, starts), run.start_s + starts / config.rate)
        self._result.pieces += self._readable_runs(signal)

    def _readable_runs(self, signal: Run) -> Iterator[Run]:
        """Yield the parts of a signal that are readable, and long enough for a row."""
        rate = self._config.rate
        for span in self._readability.readable():
            first, end = (max(0, round((seconds - signal.start_s) * rate)) for seconds in span)
            if len(samples := signal.samples[first:end]) >= self._framing.min_length:
                yield replace(signal, start_s=span[0], samples=samples)

    def _screen(self, rows: Inputs, starts_s: NDArray[np.float64]) -> None:
        """Mark the rows that are too unlike the training rows, as `predict` does."""
        screening = self._model.screen(rows, Units.of(np.arange(len(rows))))
        self._result.doubts += screening.doubts.tolist()
        for row in np.flatnonzero(screening.reasons != ""):
            end_s = starts_s[row] + rows.lengths[row] / self._config.rate
            self._readability.mark(starts_s[row], end_s, kind_of(str(screening.reasons[row])))
