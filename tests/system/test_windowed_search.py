"""`search` on long records of unequal length, in which a brief finding decides the label."""

import json
import subprocess
import sys

import numpy as np
import pytest

from nas1d.harness.api import Model
from support import finish, start, table

ROWS = 360


def synthetic_records(count, seed, lengths=(1500, 5000)):
    """Noise, in which every other record has one burst of 120 samples."""
    rng = np.random.default_rng(seed)
    records = [rng.normal(size=(length, 1)).astype(np.float32) for length in rng.integers(*lengths, count)]
    for record in records[::2]:
        at = rng.integers(len(record) - 120)
        record[at : at + 120, 0] += 4 * np.sin(np.arange(120) / 3)
    return records, np.array(["burst", "normal"])[np.arange(count) % 2]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    records, labels = synthetic_records(ROWS, seed=0)
    np.savez(folder / "long.npz", x=np.concatenate(records), lengths=list(map(len, records)), y=labels)
    # The plan for many rows, which this many would not get, with networks that are small enough for a test.
    strategies = '[[strategies]]\nname = "frugal"\noptions = { few_rows = 0 }\n'
    choices = '[choices]\nfilters = [16]\nhead = ["max"]\nlength = [768, 1024]\npool = ["best"]\n'
    (folder / "small.toml").write_text(f"windows = true\n{strategies}{choices}")
    flags = ["--space", "modern", "--repeats", 1, "--trials", 2, "--epochs", 20, "--holdout", 0.2, "--gpus", "none"]
    finish(start("run", folder / "long.npz", "--out", folder / "out", "--config", folder / "small.toml", *flags))
    return folder / "out", folder / "out/models/long.frugal.0", records


def test_a_brief_finding_decides_a_record_even_one_longer_than_any_in_training(searched):
    out, model, _ = searched
    description = json.loads((model / "model.json").read_text())
    assert description["any_length"]
    assert {trial["config"]["window/pool"] for trial in description["trials"]} <= {"mean", "both", "max"}
    assert table(out, "runs")["test_score"][0] > 0.9
    records, labels = synthetic_records(30, seed=1, lengths=(8000, 12000))
    assert np.mean(Model(model).predict(records) == labels) > 0.85


def test_plain_keras_gives_the_logged_probabilities_with_any_padding(searched, tmp_path):
    out, model, records = searched
    logged = table(out, "predictions").filter(split="test")[:8]
    np.savez(tmp_path / "records.npz", *(records[row] for row in logged["row"]))
    code = f"""
import sys; sys.modules["nas1d"] = None
import keras, numpy
model = keras.saving.load_model("{model}/model.keras")
records = list(numpy.load("records.npz").values())
outputs = [numpy.concatenate([model(record[None]) for record in records])]
for fill in (numpy.nan, 0):
    outputs.append(model.predict(keras.utils.pad_sequences(records, 6000, "float32", "post", value=fill), verbose=0))
numpy.save("outputs.npy", outputs)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    for outputs in np.load(tmp_path / "outputs.npy"):
        np.testing.assert_allclose(outputs, logged["probabilities"].to_list(), atol=1e-4)


@pytest.mark.parametrize(("form", "name"), [("onnx", "model.onnx"), ("litert", "model.tflite")])
def test_the_model_is_exported(searched, form, name, tmp_path):
    finish(start("export", searched[1], "--format", form, "--out", tmp_path / name))
    assert (tmp_path / name).stat().st_size > 10_000


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_regression_on_few_long_rows_is_refitted_with_windows(backend, tmp_path):
    rng = np.random.default_rng(0)
    sizes, lengths = rng.uniform(1, 3, 80), rng.choice([600, 900], 80)
    x = np.concatenate([size * rng.normal(size=(length, 2)) for size, length in zip(sizes, lengths, strict=True)])
    np.savez(tmp_path / "sizes.npz", x=x, lengths=lengths, y=sizes)
    choices = (
        'filters = [16]\nconv_layers = [1]\nhead = ["average"]\nlength = [128]\ndownsampling = [2]\npool = ["best"]'
    )
    (tmp_path / "small.toml").write_text(f"windows = true\n[choices]\n{choices}\n")
    flags = ["--space", "modern", "--strategies", "frugal", "--repeats", 1, "--trials", 7, "--epochs", 30]
    flags += ["--config", "small.toml", "--trainers", 1, "--gpus", "none", "--out", "out"]
    finish(start("run", "sizes.npz", *flags, cwd=tmp_path, env={"KERAS_BACKEND": backend}))
    description = json.loads((tmp_path / "out/models/sizes.frugal.0/model.json").read_text())
    assert {member["fold"] for member in description["trials"]} == {-1}
    assert all(member["config"]["window/pool"] != "best" for member in description["trials"])
    assert description["scores"]["test"] < sizes.std() / 2
