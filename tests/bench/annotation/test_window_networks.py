"""The networks that are taken out of a windowed model, against that model itself."""

import random
from dataclasses import asdict, replace

import keras
import numpy as np
import pytest
from set_models import ECG, save_model

from nas1d.bench.annotation.window_networks import WindowNetworks
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.inference.calibration import Calibration
from nas1d.bench.inference.model import Model
from nas1d.bench.models.keras_model import average_models, build_model
from nas1d.bench.results.metadata.model import CalibrationEntry, TrialEntry
from nas1d.bench.tasks import task_named
from nas1d.strategies.spaces import WINDOWED_SPACES

CLASSES = ("a", "b", "c")
SMALL = {"filters": [16], "units": [0], "conv_layers": [1], "head": ["average"], "downsampling": [1]}
STRETCH = 192


def windowed_model(folder, task, windows):
    """Save a calibrated average of untrained networks, one for each window's length and pooling."""
    task, configs, members = task_named(task), [], []
    keras.utils.set_random_seed(0)
    for length, pooling in windows:
        space = WINDOWED_SPACES["modern"].with_choices(SMALL | {"length": [length], "pool": [pooling]})
        configs.append(space.sample(random.Random(0)))
        blueprint = space.blueprint(configs[-1], task.shape(400, 1, CLASSES))
        members.append(build_model(blueprint, Scaling(np.full(1, 3.0), np.ones(1)), any_length=True))
    network = average_models(members)
    calibration = Calibration([2.0, 1.0, 0.5] if task.multi_hot else 2.0, [0.3, 0.0, -0.3], [0.3] * 3, 1)
    return Model(
        save_model(
            folder,
            keras.Model(network.input, task.calibration_layers(keras, network.output, calibration)),
            PreprocessingConfig(**ECG),
            CLASSES,
            task=task.name,
            input_shape=(400, 1),
            shortest=100,
            calibration=CalibrationEntry(**asdict(calibration)),
            trials=[TrialEntry(trial=number, fold=None, config=config) for number, config in enumerate(configs)],
        )
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "windows"),
    [("classification", [(64, "max"), (32, "mean"), (64, "both")]), ("multilabel", [(64, "both")])],
)
def test_each_stretch_gets_the_models_own_answer_from_windows_that_are_computed_once(tmp_path, task, windows):
    model = windowed_model(tmp_path / "model", task, windows)
    networks = WindowNetworks.of(model, STRETCH)
    rng = np.random.default_rng(0)
    samples = (rng.normal(size=(1024, 1)) * rng.uniform(0.1, 3, 32).repeat(32)[:, None]).astype(np.float32)
    starts = np.arange(0, len(samples) - STRETCH + 1, 32)
    expected = np.asarray(model.keras_model(np.stack([samples[start : start + STRETCH] for start in starts])))
    computed = []
    first = networks._networks[0]
    networks._networks[0] = replace(first, predict=lambda x: computed.append(len(x)) or first.predict(x))
    assert np.ptp(expected, axis=0).max() > 0.01
    assert networks.probabilities(samples, 0, starts, STRETCH) == pytest.approx(expected, abs=1e-5)
    assert sum(computed) == first.windows.count(len(samples))
    # A run that is shorter than a stretch, or than a window, is one row.
    for length in (150, 20):
        expected = np.asarray(model.keras_model(samples[None, :length]))
        assert networks.probabilities(samples[:length], 0, starts[:1], STRETCH) == pytest.approx(expected, abs=1e-5)
    assert WindowNetworks.of(model, length=48) is None
