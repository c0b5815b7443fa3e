"""A model that was trained on windows takes rows and raw records of any length."""

import io

import numpy as np
import polars as pl
import pytest

from ecgs import write_wfdb
from nas1d.harness.api import Model
from support import TINY, finish, run, start

CONFIG = """windows = true
[choices]
conv_layers = 1
dense_layers = 0
filters = 8
optimizer = "adam"
"window/length" = 128
"window/downsampling" = 1
"""


def tone(seed, length):
    rng = np.random.default_rng(seed)
    return np.sin(np.arange(length) / (2 + 3 * (seed % 2))) + rng.normal(0, 0.1, length)


def write_records(folder, lengths, first_seed=0):
    for number, length in enumerate(lengths):
        seed = first_seed + number
        write_wfdb(folder / f"r{seed}", {"I": tone(seed, length)}, rate=100)
    labels = pl.DataFrame({"record": [f"r{first_seed + number}" for number in range(len(lengths))]})
    labels.with_columns(label=pl.int_range(pl.len()) % 2).write_csv(folder.with_suffix(".csv"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any-length")
    write_records(folder / "records", range(600, 1000, 10))
    flags = ["--labels", folder / "records.csv", "--label", "label", "--rate", 100, "--band", "none"]
    finish(start("prepare", folder / "records", *flags, "--one-record-per-subject", "--out", folder / "rows.npz"))
    (folder / "c.toml").write_text(CONFIG)
    run(folder / "rows.npz", "--out", folder / "out", *TINY, "--trials", 1, "--config", folder / "c.toml")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return Model(folder / "out/models/rows.random.0")


def test_neither_padding_nor_other_rows_change_an_answer(model):
    rows = [tone(seed, length) for seed, length in enumerate((400, 800, 9000))]
    alone = np.concatenate([model.predict_proba(row[None]) for row in rows])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(model.predict_proba(rows), alone, atol=1e-5)
    for how in ({"constant_values": np.nan}, {"constant_values": 0}, {"mode": "edge"}):
        padded = [np.pad(row, (0, 10_000 - len(row)), **how) for row in rows]
        np.testing.assert_allclose(model.predict_proba(padded), alone, atol=1e-5)


def test_screening_allows_for_length(model):
    with_artefact = tone(0, 20_000)
    with_artefact[5000:5010] = 100
    rows = [with_artefact, tone(1, 700), tone(2, 250), np.ones(700), 1000 * tone(3, 20_000)]
    kinds = [reason.partition(":")[0] for reason in model.reasons(rows)]
    assert kinds == ["", "", "too short", "flat signal", "on another scale"]


def test_raw_records_go_to_it_whole(folder, model):
    write_records(folder / "new", [5000, 400, 200], first_seed=100)
    table = pl.read_csv(io.StringIO(finish(start("predict", model.folder, folder / "new"))[0]))
    assert table["rows"].to_list() == [1, 1, None]
    assert table["reason"][2] == "shorter than the 3 s that the model needs"
    expected = model.predict_proba([tone(100, 5000), tone(101, 400)])
    np.testing.assert_allclose(table["probability_1"][:2], expected[:, 1], atol=1e-3)


def test_evaluate_knows_its_training_rows_beside_a_longer_one(folder, model):
    with np.load(folder / "rows.npz") as rows:
        x, lengths = np.r_[rows["x"][:, 0], tone(100, 3000)], np.r_[rows["lengths"], 3000]
        np.savez(folder / "more.npz", x=x, lengths=lengths, y=np.r_[rows["y"], rows["y"][:1]])
    finish(start("evaluate", model.folder, folder / "more.npz", "--out", folder / "report"))
    parts = pl.read_parquet(folder / "out/splits")["split"]
    assert pl.read_csv(folder / "report/predictions.csv")["seen"].to_list() == [*(parts != "test"), False]
