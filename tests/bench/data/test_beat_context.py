"""Tests what `prepare` puts beside a row, which is a beat's context and its record's features, and `--annotations`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from ecgs import FIRST_PEAK, PERIOD, heart, leads_of, write_beat_marks, write_edf, write_wfdb
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.context import FEATURE_NAMES, interval_features
from nas1d.bench.data.ecg.cutting import cut_record
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.ecg.new_records import cut_new_record
from nas1d.bench.data.ecg.timeline.annotations import MATCH_SECONDS, UNMATCHED, match_beats

APART = "--one-record-per-subject"
ANNOTATED = (APART, "--beats", "--annotations", "atr")
PEAKS = FIRST_PEAK + PERIOD * np.arange(12)


def write_marks(path, marks, rate=500):
    """Write an annotation file from the time, the symbol and perhaps the note of each mark."""
    marks = sorted(marks, key=lambda mark: mark[0])
    annotation = wfdb.Annotation(
        record_name=path.stem,
        extension=path.suffix[1:],
        sample=np.array([round(mark[0] * rate) for mark in marks]),
        symbol=[mark[1] for mark in marks],
        aux_note=["".join(mark[2:]) for mark in marks],
    )
    wfdb.write_annotations(path, annotation, write_fs=False)


def recipe_of(arrays):
    return PreprocessingConfig.stored(json.loads(str(arrays["recipe"])))


def test_context_is_the_default_only_where_each_beat_has_its_label(records, prepare):
    write_wfdb(records / "a", leads_of(), comments=["age: 61"])
    write_beat_marks(records / "a", "NNVNNANNNNNN", 500)
    for flags, has_context in (
        (ANNOTATED, True),
        ((*ANNOTATED, "--no-context"), False),
        ((APART, "--beats"), False),
        ((APART, "--beats", "--context"), True),
    ):
        arrays = prepare(*flags).arrays
        assert arrays["x"].shape == (12, 300, 1 + has_context)
        assert arrays.get("feature_names", np.empty(0)).tolist() == list(FEATURE_NAMES) * has_context
    assert not PreprocessingConfig.stored({"leads": ["I"], "beats": True, "annotator": "atr"}).context


def test_context_uses_no_label(records, prepare):
    write_wfdb(records / "a", leads_of())
    found = []
    for symbols in ("NNVNNANNNNNN", "VVNVVNVVQVVF"):
        write_beat_marks(records / "a", symbols, 500)
        found.append(prepare(*ANNOTATED).arrays)
    assert "".join(found[0]["y"]) == "NNVNNSNNNNNN"
    for name in ("x", "features"):
        np.testing.assert_array_equal(found[0][name], found[1][name])


def test_a_new_record_gets_the_rows_and_features_that_prepare_saved(records, prepare):
    leads = leads_of(seconds=20)
    leads["I"][3050:3200] = np.nan  # a dropped beat still counts among its neighbours' intervals
    write_wfdb(records / "a", leads, comments=["age: 61", "sex: F"])
    arrays = prepare(APART, "--beats", "--context", "--leads", "II,I", "--features", "sex,age").arrays
    new = cut_new_record(recipe_of(arrays), RecordEntry("a", records / "a.hea", metadata={"age": "", "sex": ""}))
    np.testing.assert_array_equal(new.x, arrays["x"])
    np.testing.assert_array_equal(new.features, arrays["features"])
    assert arrays["feature_names"].tolist() == [*FEATURE_NAMES, "sex", "age"]
    assert (arrays["features"][:, -2:] == [1, 61]).all()
    kept = np.delete(np.arange(24), 7)
    expected = interval_features(FIRST_PEAK + PERIOD * np.arange(25))[kept]
    np.testing.assert_allclose(arrays["features"][:, :-2], expected, atol=0.05)


def test_no_interval_reaches_across_a_pause():
    config = PreprocessingConfig(beats=True, leads=("I",), units=("mV",), rate=500, band=(), context=True)
    samples = np.r_[heart(), np.zeros(2000), heart()].astype(np.float32)
    rows = cut_record([Lead("I", samples, 500, "mV", resumptions=((5000, 60.0), (7000, 100.0)))], config)
    alone = cut_record([Lead("I", samples[:5000], 500, "mV")], config)
    is_valid = rows.faults == ""
    assert rows.faults[~is_valid].tolist() == ["flat signal"]
    np.testing.assert_array_equal(rows.features[is_valid], np.tile(alone.features, (2, 1)))
    np.testing.assert_allclose(rows.peaks[is_valid], np.r_[alone.peaks, alone.peaks + 100])


def test_rows_with_context_do_not_suit_a_model_without():
    config = PreprocessingConfig(beats=True, leads=("I",), units=("mV",), rate=500)
    assert list(config.differences(replace(config, context=True))) == [("context", "off", "on")]


def test_features_come_from_the_table_or_the_record_with_gaps(records, prepare):
    for seed, name in enumerate("abcdef"):
        write_wfdb(records / name, leads_of(seed, seconds=2), comments=["age: 672 months"] if name == "b" else None)
    table = (
        "record,label,Age,Sex,smoker\na,x,40,M,no\nb,y,,female,TRUE\nc,x,300,U,\nd,y,>89,1,0\ne,x,,,NA\nf,y,5,M,a lot\n"
    )
    arrays, dropped, text = prepare(APART, "--features", "age,sex,smoker", labels=table)
    expected = [[40, 0, 0], [56, 1, 1], [90, np.nan, np.nan], [90, 1, 0], [np.nan] * 3]
    np.testing.assert_array_equal(arrays["features"], expected)
    assert dropped == {"f": "its smoker is not a number"}
    assert "age (missing in 1 row), sex (missing in 2 rows)" in text
    for features, message in (("dose", "neither a column"), ("weight", "no record has"), ("age,label", "is the label")):
        assert message in prepare(APART, "--features", features, labels=table, status=2)


def test_detected_peaks_take_the_annotated_labels_and_the_rest_are_counted(records, prepare):
    write_wfdb(records / "a", leads_of())
    marks = [(time + 0.1, "V" if beat == 2 else "N") for beat, time in enumerate(PEAKS) if beat != 4]
    write_marks(records / "a.atr", [*marks, (PEAKS[6] + 0.4, "A"), (PEAKS[8] - 0.14, "F")])
    assert np.abs(prepare(*ANNOTATED).arrays["x"][0, :, 0].argmax() - 50) <= 2
    arrays, _, text = prepare(*ANNOTATED, "--detect-peaks")
    assert "".join(arrays["y"]) == "NNVNNNNNNNN"
    assert np.abs(arrays["x"][:, :, 0].argmax(axis=1) - 100).max() <= 2
    assert "missed 2 of 13 annotated beats (15.38%), and found 1 that" in text
    excluded = json.loads(str(arrays["recipe"]))["excluded"]
    assert excluded == {"missed by the detector (beats)": 2, "detected, but not annotated (beats)": 1}
    # The context is that of all the detected beats, as it is for a record with no annotations.
    new = cut_new_record(recipe_of(arrays), RecordEntry("a", records / "a.hea"))
    np.testing.assert_array_equal(np.delete(new.features, 4, axis=0), arrays["features"])


times = st.lists(st.integers(0, 60), unique=True).map(lambda ticks: np.sort(ticks) / 25)


@given(times, times)
def test_beats_are_matched_one_to_one_and_no_close_pair_is_left(detected, annotated):
    matches = match_beats(detected, annotated)
    paired = matches[matches != UNMATCHED]
    assert len(set(paired)) == len(paired)
    assert (np.abs(detected[matches != UNMATCHED] - annotated[paired]) <= MATCH_SECONDS).all()
    assert (np.abs(detected[matches == UNMATCHED, None] - np.delete(annotated, paired)) > MATCH_SECONDS).all()


def test_annotations_label_beats_and_windows_by_beat_or_by_rhythm(records, prepare):
    write_wfdb(records / "a", leads_of())
    rhythms = [(1, "+", "(N"), (4.2, "+", "(AFIB\0"), (5, "~"), (7, "["), (8, "]")]
    write_marks(records / "a.ann", [*zip(PEAKS, "NLVNNNNNNANN", strict=True), *rhythms])

    def labels(*flags):
        return " ".join(prepare(APART, "--annotations", ".ann", *flags).arrays["y"])

    assert labels("--window", "1s") == "N N N AFIB AFIB VF AFIB AFIB"
    assert labels("--window", "1s", "--min-share", 0.75) == "N N N AFIB AFIB AFIB VF AFIB AFIB"
    assert labels("--beats", "--label", "symbol") == "N L V N N N N N N A N N"
    assert labels("--beats", "--label", "rhythm") == "N N N N AFIB AFIB AFIB AFIB VF AFIB AFIB"
    arrays = prepare(APART, "--annotations", "ann", "--window", "5s", "--label", "beat").arrays
    assert (arrays["classes"].tolist(), arrays["y"].tolist()) == (["N", "S", "V"], [[1, 0, 1], [1, 1, 0]])


def test_a_record_whose_annotations_cannot_serve_is_dropped_alone(records, prepare):
    for seed, name in enumerate(["rhythms", "beats", "absent", "damaged"]):
        write_wfdb(records / name, leads_of(seed))
    write_edf(records / "device.edf", leads_of(9))
    write_marks(records / "rhythms.atr", [(0, "+", "(N"), (5, "+", "(AFL")])
    write_beat_marks(records / "beats", "NV", 500)
    (records / "device.edf.atr").write_bytes((records / "rhythms.atr").read_bytes())
    (records / "damaged.atr").write_bytes(b"\x01\x02\x03")
    table = "record,patient\nrhythms,1\nbeats,2\nabsent,3\ndamaged,4\ndevice,1\n"
    arrays, dropped, text = prepare("--annotations", "atr", "--beats", "--label", "rhythm", labels=table)
    assert dropped.keys() == {"beats", "absent", "damaged"}, text
    assert arrays["y"].tolist() == 2 * (6 * ["N"] + 6 * ["AFL"])  # with no annotated beats, they are detected
    assert set(arrays["groups"]) == {"1"}
    assert "no annotation file absent.atr" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--context", "--context goes with --beats"),
        ("--annotations atr", "--beats or --window"),
        ("--annotations atr --beats --label age", "one of beat, symbol, rhythm"),
        ("--beats --detect-peaks", "goes with annotated beats"),
        ("--annotations atr --beats --min-share 0.8", "--min-share goes with windows"),
        ("--stride 1s", "--stride goes with a --window"),
        ("--window 1s --stride 2s", "at least as long"),
        ("--window 1s --stride 1ms", "which is one sample"),
        ("--window 1s --background none", "go with --intervals"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(records, prepare, flags, message):
    write_wfdb(records / "a", leads_of(seconds=2))
    assert message in prepare(APART, *flags.split(), status=2)
