"""Tests `prepare` on generated records."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecgs import FIRST_PEAK, GAINS, PERIOD, heart, leads_of, write_edf, write_muse, write_wfdb
from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.cutting import cut_record
from nas1d.bench.data.ecg.detectors.peaks import find_peaks
from nas1d.bench.data.ecg.detectors.quality import bad_samples
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.ecg.metadata import RecordProfile
from nas1d.bench.data.ecg.new_records import cut_new_record
from nas1d.bench.data.splitting.conditions import Condition
from nas1d.bench.inference.model_inputs import preprocessing_for_records
from support import TINY, run, table

APART = "--one-record-per-subject"


def write_some(records, names):
    for seed, name in enumerate(names):
        write_wfdb(records / name, leads_of(seed))


def by_record(arrays, name="y"):
    return dict(zip(arrays["records"].tolist(), arrays[name].tolist(), strict=True))


def test_every_format_rate_unit_and_lead_order_gives_the_same_rows(records, prepare):
    write_wfdb(records / "a", leads_of(1))
    write_wfdb(records / "b", leads_of(2, rate=360, names=("V1", "II", "I")), rate=360, unit="uV")
    write_edf(records / "c.EDF", leads_of(3, rate=1000), rate=1000)
    write_muse(records / "d.xml", leads_of(4), "P4")
    arrays, dropped, _ = prepare(APART, "--leads", "i,Lead II,v1", "--rate", 500)
    assert (arrays["x"].shape, dropped) == ((4, 5000, 3), {})
    for seed, row in enumerate(arrays["x"], 1):
        np.testing.assert_allclose(row, np.column_stack(list(leads_of(seed).values())), atol=0.12)
    beats = prepare(APART, "--beats")[0]
    assert beats["x"].shape == (4 * 12, 300, 1)
    assert np.abs(beats["x"][:, :, 0].argmax(axis=1) - 100).max() <= 2
    config = json.loads(str(beats["recipe"]))
    assert [config[key] for key in ("leads", "units", "rate", "band", "before")] == [["I"], ["mV"], 500, [0.7, 45], 0.2]


def test_each_number_is_an_option(records, prepare):
    write_some(records, "a")
    beats = prepare(
        APART, "--beats", "--lead", "II,V1", "--rate", 250, "--before", "600ms", "--after", "0.2s", "--band", "none"
    )[0]
    assert beats["x"].shape == (11, 200, 2)  # the first beat is not complete
    np.testing.assert_allclose(beats["x"][:, 150].mean(axis=0), [GAINS["II"], GAINS["V1"]], atol=0.1)
    assert prepare(APART, "--window", "3s")[0]["x"].shape == (3, 1500, 3)
    assert "must end below 25 Hz" in prepare(APART, "--beats", "--rate", 50, status=2)
    assert "one of I, II, V1" in prepare(APART, "--lead", "V5", status=2)


@pytest.mark.parametrize(("hertz", "gain"), [(0.1, 0), (2, 1), (30, 1), (50, 0)])
def test_the_filter_passes_its_band_without_delay(hertz, gain):
    wave = np.sin(2 * np.pi * hertz * np.arange(14400) / 360).astype(np.float32)
    x = cut_record([Lead("I", wave, 360, "mV")], PreprocessingConfig(rate=500, band=(0.7, 45), most_bad=1)).x.ravel()
    np.testing.assert_allclose(
        x[5000:15000], gain * np.sin(2 * np.pi * hertz * np.arange(5000, 15000) / 500), atol=0.02
    )


@given(st.integers(0, 1000), st.sampled_from([100, 128, 257, 500, 1000]), st.sampled_from([1, -1, 0.1, 300]))
def test_peaks_are_found_at_any_rate_scale_and_polarity_and_clean_signals_pass(seed, rate, gain):
    samples = (gain * heart(seed, rate)).astype(np.float32)
    np.testing.assert_allclose(find_peaks(samples, rate) / rate, np.arange(FIRST_PEAK, 10, PERIOD), atol=0.015)
    assert bad_samples(Lead("I", np.round(samples, 3), rate, "mV")) == {}


@pytest.mark.parametrize("mode", [("--beats",), ()])
def test_bad_records_are_dropped_by_reason_and_class_and_the_rest_stay(records, prepare, mode):
    write_some(records, ["good", "fine", "cut", "twin1"])
    signal = heart(9)
    spoiled = {
        "flat": np.random.default_rng(0).normal(0, 0.003, 5000),
        "clipped": np.minimum(signal, 0.5),
        "missing": np.where(np.arange(5000) % 100 < 30, np.nan, signal),
    }
    for name, samples in spoiled.items():
        write_wfdb(records / name, leads_of(9) | {"I": samples})
    for name, seed in (("same", 0), ("twin2", 3)):
        write_wfdb(records / name, leads_of(seed))
    write_wfdb(records / "other", leads_of(8, names=("II",)))
    (records / "cut.dat").write_bytes((records / "cut.dat").read_bytes()[:999])
    (records / "junk.xml").write_text("<a>")
    names = sorted(path.stem for path in records.iterdir() if path.suffix != ".dat")
    labels = "record,label\n" + "".join(
        f"{name},{'b' if name in ('fine', 'twin2', 'flat') else 'a'}\n" for name in names
    )
    arrays, dropped, text = prepare(APART, *mode, labels=labels)
    assert by_record(arrays) == {"fine": "b", "good": "a"}
    assert dropped == {
        **{name: f"{name} signal" for name in spoiled},
        **dict.fromkeys(["cut", "junk"], "unreadable"),
        **dict.fromkeys(["twin1", "twin2"], "duplicates with different labels"),
        "same": "duplicate",
        "other": "no lead I",
    }
    assert ["records", "flat", "signal", "1", "0", "1"] in [line.split() for line in text.splitlines()]


def test_a_short_gap_costs_only_its_beat(records, prepare):
    write_wfdb(records / "a", {"I": np.where(np.arange(5000) // 20 == 55, np.nan, heart())})
    arrays, _, text = prepare(APART, "--beats")
    assert len(arrays["x"]) == 11
    assert np.isfinite(arrays["x"]).all()
    assert "missing signal" in text


def test_labels_join_by_key_however_a_spreadsheet_spelled_it(records, prepare):
    write_some(records, ["007", "010", "sub/A1", "b2", "lonely"])
    labels = "Study X\n\nNote; File Name ;Patient ID;Diagnosis\n"
    labels += ";B2.hea;4;d\n;10.0;2;b\n;sub\\a1;3;c\n;7;1;a\n;7;1;a\n;=1+1;5;e\n"
    arrays, dropped, text = prepare(labels=labels)
    assert by_record(arrays) == {"007": "a", "010": "b", "A1": "c", "b2": "d"}
    assert by_record(arrays, "groups") == {"007": "1", "010": "2", "A1": "3", "b2": "4"}
    assert dropped == {"lonely": "no row in the table", "'=1+1": "a row of the table with no file"}
    assert "lonely" in text


def test_files_of_one_name_are_told_apart_or_refused(records, prepare):
    write_some(records, ["north/1", "south/1", "south/01"])
    arrays, dropped, _ = prepare(APART, labels="file,y\nsouth/1,s\nnorth/1.dat,n\nsouth/01,z\neast/1,e\n")
    assert by_record(arrays) == {"north/1": "n", "south/1": "s", "south/01": "z"}
    assert list(dropped) == ["east/1"]
    assert "fits several files" in prepare(APART, labels="file,y\n1,s\n", status=2)


def test_a_key_never_joins_a_file_in_another_folder(records, prepare):
    write_some(records, ["p1/v1/ecg", "p2/v2/ecg"])
    for top in ("", "renamed/"):
        arrays, dropped, _ = prepare(APART, labels=f"file,y\n{top}p1/v1/ecg,a\n{top}p3/v2/ecg,b\n{top}p3/v1/ecg,c\n")
        assert (by_record(arrays), len(dropped)) == ({"p1/v1/ecg": "a"}, 3)


def test_a_tables_split_is_kept_its_columns_go_by_number_and_excluded_names_are_not_saved(records, prepare):
    write_some(records, "1234")
    labels = "file,who,dx,set,name\n1,a,x,Train,A\n2,b,y,val,B\n3,c,x,test,C\n4,d,y,test,Secretname\n"
    arrays, dropped, _ = prepare(
        "--record", 1, "--group", 2, "--label", 3, "--exclude", "name=secretname", labels=labels
    )
    assert by_record(arrays, "split") == {"1": "train", "2": "validation", "3": "test"}
    assert (by_record(arrays)["2"], by_record(arrays, "groups")["2"]) == ("y", "b")
    assert "ecretname" not in f"{arrays['recipe']}{dropped}"


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ("record,label\na,x\nb,y\na,y\n", [APART], "rows 2 and 4 give record 'a' a conflicting label"),
        ("record,label,subject\na,x,1\na,x,2\n", [], "conflicting subject"),
        ("record,label\na,x\nb,y\n", [], "--one-record-per-subject"),
        ("record,name,label\n1,a,x\n", [APART], "try --record 'name'"),
        ("name,label\na,x\n", [APART], "give --record, one of name, label"),
        ("record,age,sex\na,1,x\n", [APART], "--label, one of record, age, sex"),
        ("record,label\na,x\n", [APART, "--exclude", "ward=1"], "'ward' is neither a column"),
        ("record,label\na,x\n", [APART, "--exclude", "label=X"], "no record is left"),
    ],
)
def test_what_is_unclear_is_asked_for_and_nothing_is_saved(records, prepare, labels, flags, message):
    write_some(records, "ab")
    assert message in prepare(*flags, labels=labels, status=2)
    assert not list(records.parent.glob("rows*"))


def test_records_with_their_own_metadata_need_no_table_and_give_away_only_keys(records, prepare):
    people = {
        "normal": {},
        "overweight": {"weight": 81},
        "obese": {"weight": 120},
        "excluded": {"report": "Abnormal ECG"},
        "impossible height": {"height": 18},
        "impossible weight": {"weight": 7500},
        "impossible dates": {"born": "01-31-2021"},
        "a child": {"born": "06-16-2002"},
    }
    for seed, metadata in enumerate(people.values()):
        write_muse(records / f"{seed}.xml", leads_of(seed), f"P{seed // 2}", **metadata)
    arrays, dropped, _ = prepare("--beats", "--bmi", "--exclude-words", "report=abnormal,infarct")
    assert by_record(arrays) == {"0": "normal", "1": "overweight", "2": "obese"}
    assert by_record(arrays, "groups") == {"0": "P0", "1": "P0", "2": "P1"}
    assert [reason[: len(kind)] for reason, kind in zip(dropped.values(), list(people)[3:], strict=True)] == list(
        people
    )[3:]
    assert set(arrays) == {"x", "y", "groups", "records", "recipe"}
    saved = str(arrays["recipe"]) + (records.parent / "rows.dropped.csv").read_text()
    assert not any(secret in saved for secret in ("Secretname", "1980", "2002", "2020", "7500", str(records)))


@pytest.mark.parametrize(
    ("metadata", "outcome"),
    [
        ({"heightm": "1,80", "weightkg": "81", "age": "40"}, "overweight"),
        ({"heightin": "70.9", "weightlbs": "220", "dob": "13.02.1970", "ecgdate": "2020-02-13 10:00"}, "obese"),
        ({"height": "180", "weight": "80.9", "age": "300"}, "normal"),
        ({"height": "180", "weight": "55", "age": "18"}, "underweight"),
        ({"height": "120", "weight": "25", "age": "7", "bmiclass": "overweight"}, "overweight"),
        ({"height": "180", "weight": "80"}, "no age"),
        ({"height": "180", "age": "40"}, "no height or weight"),
        ({"height": "180", "weight": "30", "age": "40"}, "impossible BMI"),
        ({"height": "180", "weight": "80", "age": "40", "date": "2020-02-30"}, "impossible dates"),
        ({"height": "180", "weight": "80", "age": "40", "date": "2999-01-01"}, "impossible dates"),
        ({"height": "1.8 m", "weight": "200 lb", "dob": "15JUN1980", "date": "20200615100000"}, "overweight"),
        ({"height": "180", "weight": "80", "age": "40 yrs", "date": "spring 2020"}, "normal"),
        ({"height": "70", "weight": "8", "age": "20 months"}, "a child"),
        ({"height": "180", "weight": "unknown", "age": "40"}, "no height or weight"),
        *(({"bmi": bmi, "age": "40"}, "impossible BMI") for bmi in ("-9", "0", "999")),
    ],
)
def test_bmi_classes_are_derived_for_adults_alone(metadata, outcome):
    profile = RecordProfile(metadata, RecordSelection("bmi_class", one_record_per_subject=True))
    assert (profile.exclusion_reason or profile.label).startswith(outcome)


def test_words_match_from_their_start():
    condition = Condition.parse("report=normal, old infarct", by_words=True)
    assert [condition.holds(text) for text in ("NORMAL ecg", "abnormal", "an old  infarction")] == [True, False, True]


def test_only_its_own_output_is_overwritten(records, prepare):
    write_some(records, "a")
    prepare(APART)
    path = records.parent / "rows.npz"
    np.savez(path, x=[1])
    before = path.read_bytes()
    assert "prepare did not make it" in prepare(APART, status=2)
    assert path.read_bytes() == before


@pytest.mark.slow
def test_prepared_records_feed_a_study_with_a_site_held_out(records, prepare, out):
    write_some(records, map(str, range(12)))
    labels = "record,patient,site,label\n" + "".join(f"{n},{n // 2},{'AB'[n > 8]},{n % 2}\n" for n in range(12))
    prepare("--beats", "--rate", 100, "--test-where", "site=B", labels=labels)
    shutil.rmtree(records)
    _, progress = run(records.parent / "rows.npz", "--out", out, *TINY)
    assert "Left out of training: 12 rows" in progress
    tested = table(out, "predictions").filter(split="test")
    assert (set(tested["record"]), set(tested["group"])) == ({"9", "10", "11"}, {"4", "5"})


@pytest.mark.parametrize(("seconds", "rows"), [(1, 0), (9.85, 0), (9.95, 1), (10, 1), (20.5, 2), (25, 3)])
def test_a_model_of_whole_records_pads_only_what_is_nearly_long_enough(tmp_path, seconds, rows):
    write_wfdb(tmp_path / "a", leads_of(seconds=seconds))
    trained = PreprocessingConfig(leads=("II",), units=("mV",), rate=100, band=())
    config = preprocessing_for_records(
        SimpleNamespace(recipe=trained, any_length=False, length=1_000, description={"shortest": 1_000})
    )
    record = cut_new_record(config, RecordEntry("a", tmp_path / "a.hea"))
    if rows:
        assert record.x.shape == (rows, 1_000, 1)
    else:
        assert "shorter than the 9.9 s" in record.reason
