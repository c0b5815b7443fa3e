"""A model folder, and predictions from it."""

import json
import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nas1d.bench.data.arrays import Floats, Targets
from nas1d.bench.data.dataset import as_signals, filled_signals
from nas1d.bench.data.names import bare, listed
from nas1d.bench.metrics import decide
from nas1d.bench.results.folder import FORMAT_VERSION, PRODUCT
from nas1d.strategies.errors import InputError, naming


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
                self.description: dict[str, Any] = json.loads((self.folder / "model.json").read_bytes())
                if self.description["format_version"] != FORMAT_VERSION:
                    raise InputError(
                        f"this release reads models of format version {FORMAT_VERSION} only; upgrade {PRODUCT}"
                    )
                self.length, self.channels = map(int, self.description["input_shape"])
                self.classes = np.array(self.description["classes"], str)
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"its model.json is damaged ({error!r})") from error

    @cached_property
    def keras_model(self) -> Any:
        import keras

        try:
            return keras.saving.load_model(self.folder / "model.keras", compile=False, safe_mode=True)
        except Exception as error:  # Keras raises every kind
            raise InputError(f"{self.folder / 'model.keras'} cannot be loaded: {str(error)[:300]}") from error

    def predict(self, x: ArrayLike) -> Targets:
        """Each row's class, or its value in a regression. `x` is raw rows x length, or rows x length x channels."""
        return self.answers(self.outputs(self.checked(x)))

    def predict_proba(self, x: ArrayLike) -> Floats:
        """Rows x `classes`."""
        if not len(self.classes):
            raise InputError("a regression has no probabilities")
        return self.outputs(self.checked(x))

    def save(self, folder: str | os.PathLike[str]) -> None:
        shutil.copytree(self.folder, folder)

    def answers(self, outputs: Floats) -> Targets:
        return self.classes[decide(outputs)] if len(self.classes) else decide(outputs)

    def outputs(self, x: Floats) -> Floats:
        batch_size = self.description["batch_rows"]
        return np.concatenate(
            [self.keras_model.predict_on_batch(x[at : at + batch_size]) for at in range(0, len(x), batch_size)]
        )

    def checked(self, x: ArrayLike, channels: tuple[str, ...] = ()) -> Floats:
        """Rows as the model takes them: with its channels in its order, and gaps filled as they were in training."""
        signals, own = as_signals(np.asarray(x)), self.description["channel_names"]
        _, length, count = signals.shape
        if count != self.channels:
            raise InputError(
                f"its rows have {count:,} channels of {length:,} samples; "
                f"the model takes {self.channels:,} of {self.length:,}"
            )
        if channels and own and list(map(bare, channels)) != list(map(bare, own)):
            if sorted(map(bare, channels)) != sorted(map(bare, own)):
                raise InputError(f"its channels are {listed(channels, 12)}; the model takes {listed(own, 12)}")
            signals = signals[:, :, [list(map(bare, channels)).index(bare(name)) for name in own]]
        padded = self.description["unequal_lengths"] or length == self.length
        signals = filled_signals(signals)[0]
        length = signals.shape[1]
        if length > self.length or (length < self.length and not padded):
            most = "up to " * self.description["unequal_lengths"]
            raise InputError(f"its rows have {length:,} samples; the model takes {most}{self.length:,}")
        return (
            np.pad(signals, ((0, 0), (0, self.length - length), (0, 0)), mode="edge")
            if length < self.length
            else signals
        )
