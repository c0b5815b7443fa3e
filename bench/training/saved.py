"""A model folder, and predictions from it."""

import json
import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nas1d.bench.data.arrays import Floats, Targets, Texts, in_batches
from nas1d.bench.data.dataset import as_signals, channel_order, filled_signals
from nas1d.bench.data.ecg.recipe import Recipe
from nas1d.bench.data.names import listed
from nas1d.bench.data.targets import checked_column
from nas1d.bench.data.units import Units
from nas1d.bench.metrics import decide
from nas1d.bench.results.versions import current_model
from nas1d.bench.training.cards import CARD_ENVIRONMENT
from nas1d.strategies.errors import InputError, naming

_OFF_SCALE = 10  # times the spans of the training rows
_USUAL_SPANS = (0.01, 0.99)  # quantiles


class Model:
    """`description` is its `model.json`. Keras loads on the first prediction."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder).expanduser()
        path = path.parent if path.is_file() else path
        self.folder = path / "model" if (path / "model" / "model.json").exists() else path
        with naming(folder):
            if not all((self.folder / name).exists() for name in ("model.json", "model.keras")):
                raise InputError("not a model folder; that is a search's DIR/model, or a study's DIR/models/RUN_ID")
            try:
                self.description = about = current_model(json.loads((self.folder / "model.json").read_bytes()))
                self.length, self.channels = map(int, about["input_shape"])
                self.classes, self.unit = np.array(about["classes"], str), str(about["unit"])
                self.thresholds: list[float] | None = about["calibration"] and about["calibration"]["thresholds"]
                self.recipe = Recipe.stored(about["recipe"])
                self._spans = np.array(about["input_spans"], float).reshape(self.channels, 2).T
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"its model.json is damaged ({error!r})") from error

    @cached_property
    def keras_model(self) -> Any:
        for name, value in CARD_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        import keras

        try:
            return keras.saving.load_model(self.folder / "model.keras", compile=False, safe_mode=True)
        except Exception as error:  # Keras raises every kind
            raise InputError(f"{self.folder / 'model.keras'} cannot be loaded: {str(error)[:300]}") from error

    def predict(self, x: ArrayLike, records: ArrayLike | None = None) -> Targets:
        """Each row's class, or its value in a regression. `x` is raw rows x length, or rows x length x channels.

        Given each row's record, there is one answer for each record, in the order of their first rows.
        """
        return self.answers(self._pooled(x, records))

    def predict_proba(self, x: ArrayLike, records: ArrayLike | None = None) -> Floats:
        """Rows or records x `classes`."""
        if not len(self.classes):
            raise InputError("a regression has no probabilities")
        return self._pooled(x, records)

    def save(self, folder: str | os.PathLike[str]) -> None:
        shutil.copytree(self.folder, folder)

    def answers(self, outputs: Floats) -> Targets:
        decided = decide(outputs, self.thresholds)
        return self.classes[decided] if len(self.classes) else decided

    def outputs(self, x: Floats) -> Floats:
        return in_batches(self.keras_model.predict_on_batch, x, np.arange(len(x)), self.description["batch_rows"])

    def checked(self, x: ArrayLike, channels: tuple[str, ...] = ()) -> Floats:
        """Rows as the model takes them: with its channels in its order, and gaps filled as they were in training."""
        signals, own = as_signals(np.asarray(x)), self.description["channel_names"]
        _, length, count = signals.shape
        if count != self.channels:
            raise InputError(
                f"its rows have {count:,} channels of {length:,} samples; "
                f"the model takes {self.channels:,} of {self.length:,}"
            )
        if (order := channel_order(channels, own)) is None:
            raise InputError(f"its channels are {listed(channels, 12)}; the model takes {listed(own, 12)}")
        padded = self.description["unequal_lengths"] or length == self.length
        signals = filled_signals(signals[:, :, order])[0]
        length = signals.shape[1]
        if length > self.length or (length < self.length and not padded):
            most = "up to " * self.description["unequal_lengths"]
            raise InputError(f"its rows have {length:,} samples; the model takes {most}{self.length:,}")
        return (
            np.pad(signals, ((0, 0), (0, self.length - length), (0, 0)), mode="edge")
            if length < self.length
            else signals
        )

    def off_scale(self, x: Floats, units: Units) -> Texts:
        """For each unit, why its signal is on another scale than the training rows; empty if it is not."""
        spans, (low, high) = units.mean(np.ptp(x, axis=1)), self._spans
        off = (high > 0) & (spans > 0) & ((spans > _OFF_SCALE * high) | (_OFF_SCALE * spans < low))
        names = self.description["channel_names"] or [f"channel {at + 1}" for at in range(self.channels)]
        reasons = np.full(len(spans), "", object)
        for unit in np.flatnonzero(off.any(axis=1)):
            at = off[unit].argmax()
            reasons[unit] = (
                f"on another scale: {names[at]} spans {spans[unit, at]:.3g}, "
                f"and the training rows {low[at]:.3g} to {high[at]:.3g}"
            )
        return reasons.astype(str)

    def _pooled(self, x: ArrayLike, records: ArrayLike | None) -> Floats:
        signals = self.checked(x)
        rows = len(signals)
        keys = np.arange(rows) if records is None else np.asarray(records).astype(str)
        units = Units.of(checked_column("records", keys, rows))
        refuse_other_scale(self.off_scale(signals, units))
        return units.pool(self.outputs(signals))


def refuse_other_scale(reasons: Texts) -> None:
    """A few odd signals are just that. If most are odd, the unit of measurement is wrong."""
    if 2 * len(off := reasons[reasons != ""]) > len(reasons):
        raise InputError(
            f"it is {off[0]}. Convert it to the unit that the model was trained on (microvolts for millivolts?)"
        )


def usual_spans(x: Floats) -> list[list[float]]:
    """For each channel, the least and the most by which a row's values usually differ. Flat rows say nothing."""
    varied = (spans[spans > 0] for spans in np.ptp(x, axis=1).T)
    return [np.quantile(spans, _USUAL_SPANS).tolist() if len(spans) else [0.0, 0.0] for spans in varied]
