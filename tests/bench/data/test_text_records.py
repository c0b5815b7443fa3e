"""Tests records in CSV and text files, and which of a folder's files are taken for records."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ecgs import heart, leads_of, write_wfdb
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.entries import find_entries
from nas1d.bench.data.ecg.formats.file_defaults import UNKNOWN_UNIT, FileDefaults
from nas1d.bench.data.ecg.formats.records import UnreadableError, read_record
from nas1d.bench.data.ecg.new_records import cut_new_record
from nas1d.bench.data.loading import holds_records

X = np.column_stack([heart(0, 250, 4), heart(1, 250, 4)]).round(4)
TIMES = np.arange(len(X)) / 250
FRAME = pd.DataFrame({"II (mV)": X[:, 0], "V1 (mV)": X[:, 1]})
MICROVOLTS = [f"{1000 * value:.3f}" for value in X[:, 0]]
AT_250 = FileDefaults(rate=250)


def read(folder, content, defaults=None):
    path = folder / "a.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_record(path, defaults)


def described(record):
    return [(lead.name, lead.unit, lead.rate) for lead in record.leads.values()]


def samples(record):
    return np.column_stack([lead.samples for lead in record.leads.values()])


def timed(name, times, **options):
    return pd.concat([pd.DataFrame({name: times}), FRAME], axis=1).to_csv(index=False, **options)


def lines(form, *columns):
    return "".join(form.format(*cells) + "\n" for cells in zip(*columns, strict=True))


TIMED = {
    "seconds": timed("time", TIMES),
    "milliseconds": timed("Time [ms]", 1000 * TIMES),
    "unix": timed("timestamp", 1_700_000_000_000 + 4 * np.arange(len(X))),
    "nanoseconds": timed("sensor timestamp [ns]", 6 * 10**17 + 4 * 10**6 * np.arange(len(X)), sep=";"),
    "dates": timed("when", pd.Timestamp("2024-01-31 23:59:58") + pd.to_timedelta(TIMES, "s")),
    "packets": timed("time_s", np.floor(TIMES * 5 + 1e-6) / 5),
    "german": timed("Zeit", TIMES, sep=";", decimal=",").encode("cp1252"),
    "excel": timed("time", TIMES, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "empty rows": timed("time", TIMES).replace("\n", "\n  \n") + ",,\n,,\n",
    "index": "Sampling rate: 250 Hz\n" + FRAME.to_csv(),
    "rate column": FRAME.assign(fs=250).to_csv(index=False),
    "comments": "# fs = 250\n# II (mV) V1 [mV]\n" + lines("  {:9.4f} {:9.4f}", *X.T),
    "physionet": "'Elapsed time','II','V1'\n'hh:mm:ss.mmm','mV','mV'\n" + lines("'0:{:06.3f}',{},{}", TIMES, *X.T),
    "microvolts": "t,II_uV,V1_uV\n" + lines("{},{},{}", TIMES, *(1000 * X.T)),
}


@pytest.mark.parametrize("form", TIMED)
def test_a_file_that_describes_itself_needs_no_flag(tmp_path, form):
    record = read(tmp_path, TIMED[form], FileDefaults(rate=100, unit="V", leads=("a", "b")))
    assert described(record) == [("II", "mV", 250), ("V1", "mV", 250)]
    np.testing.assert_allclose(samples(record), X, atol=1e-6)
    assert not record.notes
    assert holds_records(str(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("above", "cell"),
    [
        ("Name,Zoë\nSample Rate,511.422 hertz\n\nLead,Lead I\nUnit,µV\n\n", str),
        ("Sample Rate,511.422 hertz\n,\nLead,Lead I\nUnit,µV\n", "{},".format),
        ('Messrate,"511,422 Hertz"\n\nAbleitung,Ableitung I\nEinheit,µV\n\n', lambda text: text.replace(".", ",")),
        ("Messrate;511,422 Hertz\nAbleitung;Ableitung I\nEinheit;µV\n", lambda text: f'"{text.replace(".", ",")}"'),
    ],
)
def test_a_watchs_export_is_read_in_any_language(tmp_path, above, cell):
    record = read(tmp_path, above + "\n".join(map(cell, MICROVOLTS)))
    assert described(record) == [("I", "mV", 511.422)]
    np.testing.assert_allclose(samples(record), X[:, :1], atol=1e-6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    columns=st.integers(1, 6),
    separator=st.sampled_from([",", ";", "\t", " ", "   ", ", ", "|"]),
    form=st.sampled_from(["%.4f", "%.6e", "%d"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    seed=st.integers(0, 99),
)
def test_bare_numbers_keep_every_sample_and_column(tmp_path_factory, columns, separator, form, newline, seed):
    path = tmp_path_factory.mktemp("bare") / "a.txt"
    x = np.random.default_rng(seed).integers(-500, 500, (40, columns))
    np.savetxt(path, x, fmt=form, delimiter=separator, newline=newline)
    [entry] = find_entries(path, AT_250)
    np.testing.assert_array_equal(samples(entry.read()), x)


@pytest.mark.parametrize("header", ["Lead II (uV)", "II_uV", "II\nuV", "Lead: II\nUnit: uV", '"ECG II [µV]"'])
def test_a_single_column_has_its_name_and_unit(tmp_path, header):
    lead = read(tmp_path, "\n".join([header, *MICROVOLTS]), AT_250).leads["ii"]
    np.testing.assert_allclose(lead.samples, X[:, 0], atol=1e-6)


def test_pandas_numbered_header_is_no_sample(tmp_path):
    for index in (False, True):
        np.testing.assert_allclose(samples(read(tmp_path, pd.DataFrame(X).to_csv(index=index), AT_250)), X, atol=1e-6)


def test_gaps_keep_their_places(tmp_path):
    x = X.copy()
    x[[5, 500]] = x[7, 1] = np.nan
    for columns in (1, 2):
        content = pd.DataFrame(x[:, :columns], columns=["I", "II"][:columns]).to_csv(index=False)
        np.testing.assert_allclose(samples(read(tmp_path, content, AT_250)), x[:, :columns], atol=1e-6)


def test_times_give_the_pauses_the_start_and_a_round_rate(tmp_path):
    times = (np.arange(len(X)) / 360 + 60 * (np.arange(len(X)) >= 720)).round(3)
    record = read(tmp_path, timed("time", pd.Timestamp("2024-01-31 23:59:30") + pd.to_timedelta(times, "s")))
    assert (record.leads["ii"].rate, record.leads["ii"].resumptions) == (360, ((720, pytest.approx(62)),))
    assert record.metadata["recordstart"].startswith("2024-01-31 23:59:30")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (FRAME.to_csv(index=False), "no sampling rate; give it with --rate"),
        (timed("time", np.arange(len(X))), "no sampling rate"),
        (timed("time", TIMES % 2), "go back at sample 501"),
        (timed("time", TIMES + TIMES**2 / 10), "not evenly spaced"),
        (timed("time", TIMES) + "4,#REF!,1\n", "line 1,002: '#REF!' is not a number"),
        (timed("time", TIMES) + "4,1,1,1\n", "more than the 3 values"),
        (FRAME.assign(time=TIMES, patient=TIMES > 3).to_csv(), "several records or people"),
        ("I;II\n" + "5;-990\n" * 20 + "7;1,004\n", "decimals or thousands"),
        ("I,II\n", "no samples"),
        ("", "empty"),
        (",".join(MICROVOLTS), "transpose"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, words):
    with pytest.raises(UnreadableError, match=words):
        read(tmp_path, content)


def test_a_bare_file_never_passes_for_a_models_leads(records):
    np.savetxt(records / "a.txt", 1000 * X)
    config = PreprocessingConfig(leads=("V1",), units=("mV",), rate=250)

    def cut(config, **given):
        return cut_new_record(config, find_entries(records, FileDefaults(rate=250, **given))[0])

    assert "--file-leads" in cut(config, unit="uV").reason
    assert "--file-unit" in cut(config, leads=("II", "V1")).reason
    assert "names 1 leads, and it has 2" in cut(config, unit="uV", leads=("V1",)).detail
    np.testing.assert_allclose(cut(config, unit="uV", leads=("II", "V1")).x[0], X[:, 1:], atol=1e-6)
    of_one_channel = PreprocessingConfig(leads=("channel 1",), units=(UNKNOWN_UNIT,), rate=250)
    assert cut(of_one_channel).reason.startswith("no lead")


def test_prepare_takes_the_rate_as_the_files_own_unless_told_another(records, prepare):
    for seed in range(2):
        pd.DataFrame(leads_of(seed)).to_csv(records / f"r{seed}.csv", index=False)
    (records / "study.csv").write_text("record,patient,label\nr0.csv,p0,SR\nr1.csv,p1,AF\n")
    flags = ("--labels", records / "study.csv")
    assert "--rate" in prepare(*flags, status=2)
    prepared = prepare(*flags, "--rate", 500)
    assert (prepared.arrays["x"].shape, prepared.arrays["y"].tolist()) == ((2, 5000, 3), ["SR", "AF"])
    assert not prepared.dropped
    assert "500 Hz (--file-rate)" in prepared.text
    assert prepare(*flags, "--file-rate", 500, "--rate", 100).arrays["x"].shape == (2, 1000, 3)


NUMBERS = np.arange(40)
STRAYS = {
    "study.csv": "record,label\n" + lines("r{},{}", NUMBERS, NUMBERS % 2),
    "quality.csv": "ecg_id,ecg_quality,age\n" + lines("{},{},{}", NUMBERS, NUMBERS % 3, NUMBERS % 7),
    "people.csv": "name,age\n" + lines("p{},{}", NUMBERS, NUMBERS % 7),
    "classes.csv": lines("{},{}", NUMBERS, NUMBERS % 2),
    "spans.txt": lines("{} {} {}", NUMBERS // 9, NUMBERS % 5, 100 * NUMBERS),
    "events.csv": "start,end,label\n" + lines("{},{},AF", NUMBERS, NUMBERS + 1),
    "labels.txt": lines("{} {} {}", NUMBERS % 3, NUMBERS % 5, NUMBERS % 7),
    "rows.dropped.csv": "record,label,reason,rows\n",
    "notes.txt": "Recorded in 2020.\nSee the paper.\n",
}


def test_tables_and_notes_among_the_records_are_named_and_not_read(records):
    for name, content in STRAYS.items():
        (records / name).write_text(content)
    (records / "export.xml").write_text("<HealthData/>")
    (records / "empty.txt").touch()
    for name in "ab":
        np.savetxt(records / f"{name}.txt", np.random.default_rng(0).normal(size=(200, 3)))
    told = []
    assert [entry.key for entry in find_entries(records, notify=told.append)] == ["a", "b", "empty"]
    assert told[0].endswith(f"and {len(STRAYS) - 6} more.")
    assert [entry.key for entry in find_entries(records, tables=[records / "b.txt", None])] == ["a", "empty"]


def test_text_beside_a_dedicated_format_is_no_record(records):
    write_wfdb(records / "a", leads_of())
    (records / "b.csv").write_text(TIMED["seconds"])
    assert [entry.key for entry in find_entries(records)] == ["a"]


@pytest.mark.parametrize("stem", ["V", "ecg_", "t", ""])
def test_a_table_of_short_rows_is_no_record(tmp_path, stem):
    rows = pd.DataFrame(X[:960, 0].reshape(-1, 8), columns=[f"{stem}{number}" for number in range(1, 9)])
    rows.to_csv(tmp_path / "rows.csv", index=False, header=bool(stem))
    assert not holds_records(str(tmp_path / "rows.csv"))
