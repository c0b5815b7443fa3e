"""Wild cells, large labels, input unlike the training rows, and findings in a part of a record."""

import io
import json
import re
from dataclasses import replace

import keras
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from ecgs import heart, write_wfdb
from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.data.ecg.entries import find_entries
from nas1d.bench.data.ecg.new_records import cut_new_record
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.data.search_rows import SearchRows
from nas1d.bench.data.splitting.splits import make_split
from nas1d.bench.data.units import Units
from nas1d.bench.data.wild_cells import SIGNAL_MARGIN, wild_cells
from nas1d.bench.inference.pooling import Pooling, normal_class
from nas1d.bench.inference.pooling_choice import choose_pooling
from nas1d.bench.inference.usual_rows import FOR_ONE_ROW, Measures, UsualRows
from nas1d.harness.api import InputError, Model
from nas1d.tui.console.introduction import describe_data
from support import FIXTURES, TINY, run, table, waves

LEARNS = """[choices]
conv_layers = 1
dense_layers = 0
filters = 8
activation = "relu"
dropout = 0
optimizer = "adam"
learning_rate = 0.01
batch_size = 32
"""
CLEAN = waves()
CLEAN["y"] = np.where(CLEAN["y"] == "slow", "normal", CLEAN["y"])


def study(folder, **arrays):
    np.savez(folder / "rows.npz", **arrays)
    (folder / "c.toml").write_text(LEARNS)
    flags = ["--trials", 1, "--epochs", 12, "--patience", 12, "--config", folder / "c.toml"]
    said = run(folder / "rows.npz", "--out", folder / "out", *TINY, *flags)[1]
    return folder / "out/models/rows.random.0", said


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of waves, with a wild cell in every sixtieth row."""
    x, kept = CLEAN["x"].copy(), ~np.isin(np.arange(240) % 60, [1, 2])
    x[::60, 7] = [-999_999, 32_767, 1e30, 9_999]
    return study(tmp_path_factory.mktemp("trained"), x=x[kept], y=CLEAN["y"][kept], rate=500)


@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([20, 300]),
    values=st.lists(st.sampled_from([-999_999, 32_767, 3e38, -500]), min_size=1, max_size=4),
)
def test_wild_cells_are_found_and_hardly_change_the_scaling(seed, rows, values):
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(rows, 1000, 2)).astype(np.float32) * np.float32([1, 0.01])
    spoiled, spoiled_rows = clean.copy(), np.sort(rng.choice(rows, len(values), replace=False))
    cells = np.c_[spoiled_rows, rng.integers(2, size=(len(values), 2))]
    spoiled[tuple(cells.T)] = values
    assert wild_cells(spoiled, SIGNAL_MARGIN).tolist() == cells.tolist()
    scaling = Scaling.fit(spoiled, np.arange(rows))
    np.testing.assert_allclose(scaling.scale, Scaling.fit(clean, np.arange(rows)).scale, rtol=0.4)
    assert np.abs(scaling.apply(spoiled)).max() < 100


@pytest.mark.parametrize("kind", ["a loud class", "a spike in each row", "mostly flat rows"])
def test_large_values_that_are_part_of_the_data_are_not_wild(kind):
    x = np.random.default_rng(0).normal(size=(400, 200, 1)).astype(np.float32)
    if kind == "a loud class":
        x[:20] *= 500
    elif kind == "a spike in each row":
        x[:, 50] += 10_000
    else:
        x[20:] = 0
    assert len(wild_cells(x, SIGNAL_MARGIN)) == 0


@pytest.mark.parametrize(("rows", "spoiled_rows", "cells"), [(390, 4, 60), (200, 30, 40), (40, 6, 1)])
def test_a_sentinel_is_wild_however_many_cells_it_fills(rows, spoiled_rows, cells):
    x = np.random.default_rng(0).normal(size=(rows, 100, 1)).astype(np.float32)
    x[:spoiled_rows, -cells:] = -9999
    assert len(wild_cells(x, SIGNAL_MARGIN)) == spoiled_rows * cells


def test_a_study_withstands_wild_cells_and_names_them_and_so_does_its_plain_model(trained):
    model, said = trained
    assert table(model.parent.parent, "runs")["val_score"][0] > 0.9
    assert "-999999 at row 0, sample 7; 32767 at row 58, sample 7" in said
    plain = keras.saving.load_model(model / "model.keras")
    assert np.isfinite(plain(np.full((1, 32, 1), 1e30, np.float32))).all()


def test_a_wild_label_is_named_and_does_not_set_the_scale():
    y = np.r_[24_500.0, np.linspace(20.5, 30, 239)]
    dataset = make_dataset("waves", CLEAN["x"], y)
    assert "24500 at row 0" in "".join(describe_data(dataset, None, "row"))
    rows = SearchRows.of(dataset, make_split(dataset, "row", 0, holdout=0))
    assert rows.target_scaling(np.arange(240)).inverse().scale < y.std() / 20


def test_labels_far_from_zero_are_learned_and_predicted_to_the_last_digit(tmp_path):
    y = 1.7e9 + 10.5 * (np.arange(240) % 3)
    folder = study(tmp_path, x=CLEAN["x"], y=y + np.random.default_rng(0).normal(0, 0.1, 240))[0]
    runs, kept = table(tmp_path / "out", "runs"), table(tmp_path / "out", "predictions")
    assert runs["test_score"][0] < y.std() / 2
    assert runs["val_score"][0] == pytest.approx(table(tmp_path / "out", "trials")["val_score"][0], rel=1e-3)
    predictions = Model(folder).predict(CLEAN["x"])[kept["row"]]
    np.testing.assert_allclose(predictions, kept["prediction"].cast(float), rtol=0, atol=1e-3)


def odd_rows():
    x = CLEAN["x"][:30].copy()
    x[0], x[1, 3:], x[2], x[3], x[4], x[5] = 50, np.nan, x[2] * 1000, x[3] / 1000, x[4] + 1024, np.nan
    return x, ["flat signal", "nearly empty", *["on another scale"] * 2, "at another level", "flat signal"]


def test_rows_unlike_the_training_rows_get_a_reason_in_place_of_a_prediction(trained, command, tmp_path):
    x, expected = odd_rows()
    np.savez(tmp_path / "odd.npz", x=x, y=CLEAN["y"][:30])
    command("predict", trained[0], tmp_path / "odd.npz", "--out", tmp_path / "answers.csv")
    predictions = pl.read_csv(tmp_path / "answers.csv")
    assert predictions["reason"].str.extract("^([^:]*)").to_list() == expected + [None] * 24
    assert predictions["prediction"].is_null().to_list() == [True] * 6 + [False] * 24
    assert "nearly empty" in command("evaluate", trained[0], tmp_path / "odd.npz")
    with pytest.warns(UserWarning, match="no prediction at 0, 1, 2, 3, 4, 5"):
        assert Model(trained[0]).predict(x).tolist() == predictions["prediction"].to_list()
    assert Model(trained[0]).reasons(x).tolist() == predictions["reason"].fill_null("").to_list()


def test_a_records_odd_row_is_left_out_of_its_prediction(trained):
    model, x = Model(trained[0]), odd_rows()[0][[2, 7, 8, 0, 10, 11, 13, 14]]
    records = np.array(list("abbbaaab"))
    expected = model.predict_proba(x[[4, 5, 6, 1, 2, 7]], list("aaabbb"))
    np.testing.assert_allclose(model.predict_proba(x, records), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("gain", "offset", "cause"), [(1, 100, "level"), (1, -1024, "level"), (10, -450, "scale"), (0.1, 45, "scale")]
)
def test_input_that_was_not_converted_is_refused(trained, gain, offset, cause):
    with pytest.raises(InputError, match=f"another {cause}"):
        Model(trained[0]).predict(CLEAN["x"] * gain + offset)


@pytest.mark.parametrize("name", ["predict", "evaluate"])
def test_another_sampling_rate_is_refused_with_both_rates(trained, command, tmp_path, name):
    times = [f"{sample / 250:.3f}" for sample in range(32)]
    pl.DataFrame(CLEAN["x"], times, orient="row").with_columns(label=CLEAN["y"]).write_csv(tmp_path / "slow.csv")
    assert "at 250 Hz, and the model was trained at 500" in command(name, trained[0], tmp_path / "slow.csv", status=2)


def reasons_of_training_rows(x, strata):
    inputs = Inputs(x)
    measures = Measures.of(inputs, np.arange(len(x)), inputs.lengths, inputs.longest)
    return UsualRows.of(inputs, strata).reasons(measures, ["I"], FOR_ONE_ROW)


def test_what_a_rare_class_is_like_is_usual():
    x = np.random.default_rng(0).normal(size=(1000, 50, 1)).astype(np.float32)
    x[:4], x[4:8], strata = 0, x[4:8] / 100, np.minimum(np.arange(1000) // 4, 3)
    x[8:12, 20] += 1000
    reasons = reasons_of_training_rows(x, strata)
    assert set(reasons) == {""}


def test_one_odd_training_row_does_not_make_its_kind_usual():
    x = np.random.default_rng(0).normal(size=(60, 50, 1)).astype(np.float32)
    x[0], x[1] = 0, x[1] + 30
    reasons = reasons_of_training_rows(x, np.arange(60) % 3)[:3]
    assert [reason.partition(":")[0] for reason in reasons] == ["flat signal", "at another level", ""]


def test_a_finding_in_part_of_a_long_record_decides_it_and_predict_says_where(trained, command, tmp_path):
    slow, fast = (CLEAN["x"][CLEAN["y"] == name] for name in ("normal", "fast"))
    records = np.repeat(["episode", "quiet", "short"], [40, 40, 1])
    np.savez(tmp_path / "long.npz", x=np.concatenate([slow[:20], fast[:4], slow[20:77]]), record=records)
    predictions = pl.read_csv(io.StringIO(command("predict", trained[0], tmp_path / "long.npz", "--unit", "record")))
    assert json.loads((trained[0] / "model.json").read_text())["pooling"]["longest"] == 1
    assert predictions["prediction"].to_list() == ["fast", "normal", "normal"]
    assert predictions["parts"].to_list() == [
        "rows 0-19: normal; rows 20-23: fast; rows 24-39: normal",
        "rows 40-79: normal",
        None,
    ]


def test_the_parts_of_a_raw_record_leave_out_the_time_that_was_not_scored(tmp_path, command):
    signal = heart(0, 100, 60)
    signal[2000:3000] = 0
    write_wfdb(tmp_path / "a", {"I": signal}, rate=100)
    text = command("predict", FIXTURES / "version_3/study/models/beats.random.0", tmp_path / "a.hea")
    spans = np.array(re.findall(r"([\d.]+)-([\d.]+) s", text), float)
    assert ((spans[:, 1] < 21) | (spans[:, 0] > 29)).all()
    assert (spans.min(), spans.max()) == pytest.approx((0, 60), abs=2)


@pytest.mark.parametrize(("dead_seconds", "reason", "last_start"), [(10, "", [5500]), (40, "flat signal", [])])
def test_a_raw_record_is_read_to_its_end_unless_most_of_it_is_dead(tmp_path, dead_seconds, reason, last_start):
    signal = heart(0, 100, 65)
    signal[1000 : 1000 + 100 * dead_seconds] = 0
    write_wfdb(tmp_path / "a", {"I": signal}, rate=100)
    recipe = replace(
        Model(FIXTURES / "version_3/study/models/beats.random.0").recipe, beats=False, window=10, padded_from=990
    )
    record = cut_new_record(recipe, find_entries(tmp_path)[0])
    assert (record.reason, record.starts[-1:].tolist()) == (reason, last_start)


def two_classes(log_odds):
    return np.c_[expit(-log_odds), expit(log_odds)].astype(np.float32)


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_longer_record_brings_few_false_alarms_and_hides_no_lasting_finding(rows):
    """Each row has the calibrated log-odds of a classifier that is right 96% of the time."""
    rng, units = np.random.default_rng(0), Units.of(np.repeat(np.arange(100), rows))
    log_odds, pooling = rng.normal(-6, np.sqrt(12), (100, rows)), Pooling(normal=0, stretch=1, longest=1)
    assert pooling.pool(units, two_classes(log_odds.ravel())).argmax(axis=1).mean() < 0.15
    log_odds[:, 20:25] += 12
    assert pooling.pool(units, two_classes(log_odds.ravel())).argmax(axis=1).mean() > 0.95


@given(st.integers(0, 100), st.booleans())
def test_pooling_records_like_the_training_ones_commutes_with_calibration(seed, always):
    rng = np.random.default_rng(seed)
    units, logits, shifts = Units.of(rng.integers(5, size=60)), rng.normal(0, 2, (60, 3)), rng.normal(size=3)
    pooling = Pooling(normal=1, stretch=3, longest=int(units.sizes.max()), always=always)
    pooled = pooling.pool(units, softmax(logits, axis=1))
    after = pooling.pool(units, softmax(0.7 * logits + shifts, axis=1), softmax(rng.normal(size=3)))
    np.testing.assert_allclose(after, softmax(0.7 * np.log(pooled) + shifts, axis=1), atol=1e-6)
    assert np.allclose(pooled, units.geometric_mean(softmax(logits, axis=1))) != always


@pytest.mark.parametrize(("finding", "by_stretch"), [(slice(40, 44), True), (slice(None), False)])
def test_a_stretch_decides_training_records_only_where_that_is_clearly_better(finding, by_stretch):
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    log_odds = rng.normal(0, 1, (80, 100)) + rng.normal(0, 0.3, (80, 1))
    log_odds[labels == 1, finding] += 5 if by_stretch else 0.6
    units, usual = Units.of(np.repeat(np.arange(80), 100)), Pooling(normal=None, stretch=100, longest=100)
    assert choose_pooling(usual, units, labels, two_classes(log_odds.ravel())).always == by_stretch


@pytest.mark.parametrize(
    ("classes", "has_positive", "expected"),
    [
        (["not AF", "AF"], True, 0),
        (["not N", "N"], True, 1),
        (["0", "1"], True, 0),
        (["A", "O", "N"], False, 2),
        (["HC", "MI"], False, 0),
        (["Nonsustained VT", "regular"], False, 1),
        (["AFib", "other"], False, 1),
        (["female", "male"], False, None),
    ],
)
def test_the_normal_class_is_known_by_name_or_not_at_all(classes, has_positive, expected):
    assert normal_class(classes, has_positive) == expected
