"""Saves models whose weights are set by hand, so that a test knows their answers and need not train."""

import keras
import numpy as np

from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.results.files import write_sealed
from nas1d.bench.results.metadata.model import ModelMetadata, Scores, TrialEntry
from nas1d.bench.results.model_files import with_checksums

ECG = {"leads": ("ECG",), "units": ("mV",), "rate": 100.0, "band": ()}


def save_model(folder, network, recipe, classes, /, **fields):
    """Save a Keras model with a description whose fields can be replaced. It takes signals that span 0.5 to 5."""
    _, length, channels = network.inputs[0].shape
    described = {
        "run_id": "set.0",
        "dataset": "set by hand",
        "fingerprint": "0",
        "synthetic": False,
        "split_by": "subject",
        "unit": "record",
        "task": "classification",
        "classes": list(classes),
        "positive": None,
        "positive_codes": [],
        "calibration": None,
        "pooling": None,
        "target_offset": 0.0,
        "recipe": recipe,
        "label": None,
        "input_shape": (length, channels),
        "rate": None,
        "channel_names": list(recipe.channels) if recipe else [],
        "unequal_lengths": False,
        "shortest": length,
        "any_length": length is None,
        "input_mean": [0.0] * channels,
        "input_deviation": [1.0] * channels,
        "input_spans": [[0.5, 5.0]] + [[0.0, 5.0]] * (channels - 1),
        "input_levels": [[-1.0, 1.0]] * channels,
        "input_min_details": [0.0] * channels,
        "batch_rows": 64,
        "space": "modern",
        "parameters": 1,
        "trials": [TrialEntry(trial=0, fold=None, config={})],
        "metric": "macro_f1",
        "scores": Scores(),
    }
    folder.mkdir(parents=True)
    network.save(folder / "model.keras")
    np.savez(folder / "seen.npz")
    write_sealed(folder / "model.json", with_checksums(folder, ModelMetadata(**described | fields).to_json()))
    (folder / "seen.npz").unlink()
    return folder


def height_model(folder, classes=("low", "high"), task="classification", fields=None, **settings):
    """Save a model that gives the second class where a row's first channel spans over 1.8.

    With the task multilabel, the first label is that, and the second is a span of over 3. A whole record is 10 s.
    """
    recipe = PreprocessingConfig(**ECG | settings)
    signal = keras.Input((recipe.row_length or 1000, len(recipe.channels)))
    span = keras.ops.max(signal[:, :, :1], axis=1) - keras.ops.min(signal[:, :, :1], axis=1)
    inputs, described = signal, {"task": task} | (fields or {})
    if names := list(recipe.feature_names):
        # A feature of the record's that is 1 adds that to the height.
        inputs = [signal, keras.Input((len(names),))]
        if recipe.features:
            span += keras.ops.where(keras.ops.isnan(inputs[1]), 0.0, inputs[1])[:, -1:]
        described |= {"feature_names": names, "feature_ranges": [[-9.0, 9.0]] * len(names)}
    if task == "multilabel":
        outputs = keras.ops.sigmoid(20 * keras.ops.concatenate([span - 1.8, span - 3], axis=1))
    elif task == "regression":
        outputs, classes, described["metric"] = span, (), "mae"
    else:
        outputs = keras.ops.softmax(10 * keras.ops.concatenate([1.8 - span, span - 1.8], axis=1))
    return save_model(folder, keras.Model(inputs, outputs), recipe, classes, **described)
