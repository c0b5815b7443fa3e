"""Opens a model folder, and predicts with it."""

import os
import shutil
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike, NDArray

from nas1d.bench.data.arrays import Floats, Targets, Texts
from nas1d.bench.data.dataset import channel_order
from nas1d.bench.data.features import checked_features, matched_features, missing_features, unusual_features
from nas1d.bench.data.gaps import filled_signals
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.labels.targets import record_keys
from nas1d.bench.data.readers.names import listed
from nas1d.bench.data.readers.tabular.feature_columns import features_of_any
from nas1d.bench.data.reading import ReadOptions
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.units import Units
from nas1d.bench.inference.batches import predict_rows
from nas1d.bench.inference.pooling import Pooling
from nas1d.bench.inference.screening import Screening, refuse_unconverted
from nas1d.bench.inference.usual_rows import FOR_MOST_ROWS, FOR_ONE_ROW, Measures, UsualRows, lengths_seen
from nas1d.bench.results.model_files import read_intact_model
from nas1d.bench.tasks import task_named
from nas1d.bench.training.backends.gpu_environment import GPU_ENVIRONMENT
from nas1d.strategies.core.errors import DamageError, InputError, naming

_MIN_LENGTH_SHARE = 0.5  # of the shortest training row's length


class Model:
    """Predicts with a saved model. Keras loads on the first prediction.

    `metadata` has the typed fields of its model.json, and `description` has that file's content as a dict.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder).expanduser()
        path = path.parent if path.is_file() else path
        self.folder = path / "model" if (path / "model" / "model.json").exists() else path
        with naming(folder):
            if not all((self.folder / name).exists() for name in ("model.json", "model.keras")):
                raise InputError("not a model folder; that is a search's DIR/model, or a study's DIR/models/RUN_ID")
        self.metadata = metadata = read_intact_model(self.folder)
        self.description = metadata.content
        with naming(self.folder / "model.json"):
            self.task = task_named(metadata.task)
        self.length, self.channels = metadata.input_shape
        self.any_length = metadata.any_length
        self.feature_names = tuple(metadata.feature_names)
        self.classes = np.array(metadata.classes, str)
        self.unit = metadata.unit
        self.thresholds = metadata.calibration.thresholds if metadata.calibration else None
        # A recipe without leads belongs to rows that were not cut from records.
        self.recipe = metadata.recipe if metadata.recipe and metadata.recipe.leads else None
        self.pooling = Pooling(**asdict(metadata.pooling)) if metadata.pooling else None
        self._target_offset = np.float64(metadata.target_offset)
        self._usual = UsualRows(
            spans=metadata.input_spans, levels=metadata.input_levels, min_details=metadata.input_min_details
        )

    @property
    def min_length(self) -> int:
        """Return the fewest samples that a row needs to be scored by a model of any length."""
        return ceil(_MIN_LENGTH_SHARE * self.metadata.shortest)

    @cached_property
    def keras_model(self) -> Any:
        """Return the Keras model, which takes raw rows, or a list of raw rows and their features."""
        for name, value in GPU_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        import keras

        try:
            model = keras.saving.load_model(self.folder / "model.keras", compile=False, safe_mode=True)
        except Exception as error:  # Keras raises every kind
            raise InputError(f"{self.folder / 'model.keras'} cannot be loaded: {str(error)[:300]}") from error
        shapes = ([given.shape[1:] for given in model.inputs], model.output_shape[-1])
        input_shapes: list[tuple[int | None, ...]] = [(None if self.any_length else self.length, self.channels)]
        if self.feature_names:
            input_shapes.append((len(self.feature_names),))
        if shapes != (input_shapes, self.task.output_count(self.metadata.classes)):
            raise DamageError(
                f"{self.folder / 'model.json'} is damaged (its `input_shape`, `feature_names` or `classes` do not fit "
                "model.keras); correct that field, or copy the model again"
            )
        return model

    def predict(self, x: ArrayLike, records: ArrayLike | None = None, *, features: Any = None) -> Targets:
        """Return each row's class or value. `x` is raw rows x length (x channels), or a list of unequal rows.

        Given each row's record, there is one prediction for each record, in the order of their first rows.
        Where `reasons` gives one, the class is None and the value NaN.
        A multi-label model gives rows x `classes` of 0 or 1.
        `features` is a data frame or a dict of columns, matched by name, or rows x `feature_names` in that order.
        """
        outputs = self._outputs_or_nan(x, records, features)
        predictions = self.task.python_predictions(self.task.decide(outputs, self.thresholds), self.classes)
        is_missing = np.isnan(outputs[:, 0] if predictions.ndim == 1 else outputs)
        if self.task.has_probabilities and is_missing.any():
            return np.where(is_missing, np.array(None), predictions)
        return predictions

    def predict_proba(self, x: ArrayLike, records: ArrayLike | None = None, *, features: Any = None) -> Floats:
        """Return rows or records x `classes`, with NaN where `reasons` gives one."""
        if not self.task.has_probabilities:
            raise InputError(f"a {self.task.name} has no probabilities; call predict instead")
        return self._outputs_or_nan(x, records, features)

    def reasons(self, x: ArrayLike, records: ArrayLike | None = None) -> Texts:
        """Return why each row or record is too unlike the training rows to be scored, or an empty text."""
        return self._screening(self._conform_signals(x), records).reasons

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copy the model's folder to a new one."""
        shutil.copytree(self.folder, folder)

    def decide(self, outputs: Floats) -> Targets:
        """Return the label that each row of outputs points to."""
        return self.task.decode(self.task.decide(outputs, self.thresholds), self.classes)

    def outputs(self, x: Inputs, predict: Callable[[Any], Any] | None = None) -> Floats:
        """Return each row's probabilities, or its value. `predict` is as in `predict_rows`."""
        outputs = predict_rows(self.keras_model, x, np.arange(len(x)), self.metadata.batch_rows, self.length, predict)
        return np.asarray(outputs + self._target_offset if self._target_offset else outputs)

    def pool(self, outputs: Floats, screening: Screening) -> Floats:
        """Return each unit's outputs, from all the rows'."""
        return self.task.pool(screening.units, outputs[screening.counted], self.pooling, self.thresholds)

    def read_options(self, reading: ReadOptions) -> ReadOptions:
        """Return the user's options with what the model needs of the data."""
        return replace(reading, features=self.feature_names, model_recipe=self.recipe)

    def feature_warnings(self, features: Floats | None) -> list[str]:
        """Return a sentence for each of the model's features that is mostly unlike its training values."""
        if features is None:
            return []
        return list(unusual_features(features, self.feature_names, self.metadata.feature_ranges))

    def screen(self, x: Inputs, units: Units) -> Screening:
        """Compare rows that came from `conform_rows` with the training rows."""
        names = self.metadata.channel_names or [f"channel {index + 1}" for index in range(self.channels)]
        lengths = lengths_seen(x, self.any_length)
        measures = Measures.of(x, np.arange(len(x)), lengths, self.length)
        reasons, doubts = (self._usual.reasons(measures, names, each) for each in (FOR_ONE_ROW, FOR_MOST_ROWS))
        if self.any_length:
            # A few samples say little about a scale, so this reason outranks all but that of a flat row.
            is_short = np.where(lengths > 1, lengths, x.lengths) < self.min_length
            too_short = f"too short: the model needs {self.min_length:,} samples"
            reasons, doubts = np.where(is_short, too_short, reasons), np.where(is_short, too_short, doubts)
        return Screening.of(reasons, doubts, units)

    def screen_or_refuse(self, x: Inputs, units: Units) -> Screening:
        """Screen the whole of some input, and refuse it if most of it is on another scale or at another level."""
        screening = self.screen(x, units)
        refuse_unconverted(screening.doubts)
        return screening

    def conform_rows(
        self,
        x: ArrayLike | Signals,
        channels: tuple[str, ...] = (),
        features: NDArray[Any] | None = None,
        feature_names: tuple[str, ...] = (),
    ) -> Inputs:
        """Return the rows as the model takes them. Of the features, it picks its own by name."""
        inputs = self._conform_signals(x, channels)
        if self.feature_names:
            if features is None:
                raise missing_features(self.feature_names, held="it has signals only")
            named = checked_features(features, feature_names, len(inputs))
            inputs.features = matched_features(*named, wanted=self.feature_names)
        return inputs

    def _conform_signals(self, x: ArrayLike | Signals, channels: tuple[str, ...] = ()) -> Inputs:
        """Return the rows with their channels in the model's order, and gaps filled as they were in training."""
        signals, names = Signals.of_any(x), self.metadata.channel_names
        if signals.channels != self.channels:
            raise InputError(
                f"its rows have {signals.channels:,} channels of {signals.longest:,} samples; "
                f"the model takes {self.channels:,} of {'any length' if self.any_length else f'{self.length:,}'}"
            )
        order = channel_order(channels, names)
        if order is None:
            raise InputError(f"its channels are {listed(channels, 12)}; the model takes {listed(names, 12)}")
        padded = self.metadata.unequal_lengths or signals.longest == self.length
        # A row with an empty channel gets a reason as a flat one, and costs the others nothing.
        signals = filled_signals(signals.with_channels(order), allow_empty=True)[0]
        if self.any_length:
            return Inputs(signals)
        if signals.longest > self.length or (signals.longest < self.length and not padded):
            up_to = "up to " if self.metadata.unequal_lengths else ""
            raise InputError(f"its rows have {signals.longest:,} samples; the model takes {up_to}{self.length:,}")
        return Inputs(signals, self.length)

    def _named_features(self, features: Any) -> tuple[NDArray[Any] | None, tuple[str, ...]]:
        """Return a caller's features with their names. A bare array has those of the model."""
        if features is None:
            if self.feature_names:
                raise InputError(f"the model takes the features {listed(self.feature_names, 12)}; give features=...")
            return None, ()
        if not self.feature_names:
            raise InputError("the model was trained without features; leave them out")
        values, names = features_of_any(features, wanted=self.feature_names)
        if not names and values.ndim in (1, 2) and prod(values.shape[1:]) != len(self.feature_names):
            raise InputError(
                f"features has the shape {values.shape}; the model takes a column for each of "
                f"{listed(self.feature_names, 12)}"
            )
        return values, names or self.feature_names

    def _screening(self, signals: Inputs, records: ArrayLike | None) -> Screening:
        rows = len(signals)
        keys = np.arange(rows) if records is None else record_keys(np.asarray(records).astype(str), rows)
        return self.screen_or_refuse(signals, Units.of(keys))

    def _outputs_or_nan(self, x: ArrayLike, records: ArrayLike | None, features: Any) -> Floats:
        """Return each unit's outputs, with NaN and a warning for those that cannot be scored."""
        signals = self.conform_rows(x, (), *self._named_features(features))
        screening = self._screening(signals, records)
        for message in self.feature_warnings(signals.features):
            warnings.warn(message, stacklevel=3)
        outputs = self.pool(self.outputs(signals), screening)
        unscored = np.flatnonzero(screening.reasons != "")
        if len(unscored):
            outputs[unscored] = np.nan
            first = screening.reasons[unscored[0]]
            message = f"There is no prediction at {listed(unscored)} ({first}). Model.reasons says why for each."
            warnings.warn(message, stacklevel=3)
        return outputs
