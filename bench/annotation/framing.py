"""Says how a model's rows are laid along a recording."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.ecg.config import RHYTHM, PreprocessingConfig
from nas1d.bench.data.ecg.lead_map import LeadMap
from nas1d.bench.data.ecg.leads import is_ecg
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.model_inputs import preprocessing_for_records

# A row that only inherited its record's label says little by itself.
_MIN_INHERITED_SECONDS = 10.0


@dataclass(frozen=True)
class Framing:
    """Describes the rows that a model is given: beats, windows, or stretches as long as a training record."""

    config: PreprocessingConfig
    length: int  # of a row, in samples at the config's rate
    min_length: int  # a readable run that is shorter gets no row
    pads: bool  # a shorter row is padded to `length`
    baseline: tuple[float, ...] | None  # for each lead, the level to put an unfiltered ECG on

    @classmethod
    def of(cls, model: Model, lead_map: LeadMap) -> "Framing":
        """Return the framing that is most like the model's training rows."""
        config = preprocessing_for_records(model)
        # Only the extremes of the training lengths are stored. Their geometric mean heeds one long record least.
        length = config.row_length or round(sqrt(model.metadata.shortest * model.length))
        keeps_baseline = not (config.band and config.band[0]) and all(map(is_ecg, config.leads))
        return cls(
            lead_map.for_records(config),
            length,
            min_length=min(length, config.padded_from or length),
            pads=not model.any_length,
            baseline=tuple(model.metadata.input_mean[: len(config.leads)]) if keeps_baseline else None,
        )

    @property
    def row_seconds(self) -> float:
        """Return how long a row is."""
        return self.length / self.config.rate

    @property
    def labels_beats(self) -> bool:
        """Return whether each beat has a class of its own, which its neighbours say nothing about."""
        return self.config.beats and self.config.annotator is not None and self.config.annotation != RHYTHM

    @property
    def evidence_seconds(self) -> float:
        """Return the time over which the model's answers count as one piece of evidence."""
        if self.config.has_row_labels and not self.config.beats:
            return self.row_seconds
        return max(self.row_seconds, _MIN_INHERITED_SECONDS)

    def rows(self, samples: Floats, starts: Indices) -> Floats:
        """Return rows x length x channels from a run's samples."""
        if len(samples) >= self.length:
            return rows_at(samples, starts, self.length)
        return np.pad(samples, ((0, (self.length - len(samples)) * self.pads), (0, 0)), mode="edge")[None]


def row_starts(samples: int, length: int, hop: int, offset: int = 0) -> Indices:
    """Return the starts of rows that cover a run from end to end. `offset` is the run's place in its recording.

    The rows lie on a grid of the whole recording, so that they do not depend on where it was cut into chunks.
    """
    last = max(0, samples - length)
    return np.unique(np.r_[0, np.arange(-offset % hop, last, hop), last])


def rows_at(samples: Floats, starts: Indices, length: int) -> Floats:
    """Return the rows x length x channels that begin at these samples."""
    return np.asarray(np.lib.stride_tricks.sliding_window_view(samples, (length, samples.shape[1]))[starts, 0])
