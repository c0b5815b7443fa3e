"""Tests `prepare --intervals` and `--stride`, on signals that are no ECGs."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from nas1d.bench.data.ecg.timeline.intervals import SPANS_A_CHANGE, UNLABELLED, Intervals, label_spans
from nas1d.bench.data.loading import load_dataset
from nas1d.bench.data.splitting.splits import LEFT_OUT, make_split

APART = "--one-record-per-subject"
RATE = 50
START = datetime(2024, 1, 31, 23, 59, 55)
# Of the windows of 2 s, the third spans a change and the fifth lies in a gap.
EXPECTED = [(0, "sit"), (2, "sit"), (6, "walk"), (10, "sit")]
STRETCHES = [("sit", 0, 4.5), ("walk", 4.5, 8), ("sit", 10, 12)]


def write_motion(path, x):
    """Write samples x channels, in g, as a WFDB record that begins at START."""
    count = x.shape[1]
    wfdb.write_signals(
        path,
        x,
        fs=RATE,
        kind="physical",
        formats=["16"] * count,
        channel_names=list("xyz"[:count]),
        units=["g"] * count,
        adc_gain=[1000] * count,
        baseline=[0] * count,
        base_time=START.time(),
        base_date=START.date(),
    )


def noise(seed=0, seconds=12):
    return np.random.default_rng(seed).normal(size=(seconds * RATE, 2))


@pytest.fixture
def with_intervals(records, prepare, tmp_path):
    """Return a function that prepares windows of 2 s, given the text of a table. There is a record `a` already."""
    write_motion(records / "a", noise())

    def call(table, *flags, **options):
        (tmp_path / "intervals.csv").write_text(table)
        return prepare("--intervals", tmp_path / "intervals.csv", "--window", "2s", *flags, **options)

    return call


def timeline(arrays):
    return list(zip((arrays["starts"] / RATE).tolist(), arrays["y"].tolist(), strict=True))


def at(seconds, form):
    return (START + timedelta(seconds=seconds)).strftime(form)


@pytest.mark.parametrize(
    ("header", "cells", "flags"),
    [
        ("start_s,end_s", lambda start, end: (start, end), ()),
        ("Start,End", lambda start, end: (start, end), ("--time-unit", "s")),
        ("onset,duration", lambda start, end: (start, end - start), ("--time-unit", "s")),
        ("Start (ms),Duration (s)", lambda start, end: (1000 * start, end - start), ()),
        ("startSample,endSample", lambda start, end: (start * RATE, end * RATE), ()),
        ("first_sample,last_sample", lambda start, end: (start * RATE + 1, end * RATE), ()),
        ("first_sample,last_sample", lambda start, end: (start * RATE, end * RATE - 1), ()),
        ("from,to", lambda *times: [f"0:00:{time:04.1f}" for time in times], ("--time-unit", "elapsed")),
        ("start time,end time", lambda *times: [at(time, "%H:%M:%S.%f") for time in times], ("--time-unit", "clock")),
        ("start,stop", lambda *times: [at(time, "%I:%M:%S.%f %p") for time in times], ()),
        ("start,end", lambda *times: [at(time, "%Y-%m-%dT%H:%M:%S.%f") for time in times], ()),
    ],
)
def test_every_way_to_write_times_gives_the_same_labels(with_intervals, header, cells, flags):
    rows = "".join("a,{},{},{}\n".format(label, *cells(start, end)) for label, start, end in STRETCHES[::-1])
    arrays, _, text = with_intervals(f"record,activity,{header}\n{rows}", APART, *flags)
    assert timeline(arrays) == EXPECTED
    assert SPANS_A_CHANGE in text
    assert UNLABELLED in text


def test_typed_times_are_read_and_a_column_gives_the_records_start(records, prepare, tmp_path):
    write_motion(records / "a", noise())
    labels, starts, ends = zip(*STRETCHES, strict=True)
    frame = pl.DataFrame(
        {
            "label": labels,
            "start": [datetime(2030, 5, 1, 10) + timedelta(seconds=start) for start in starts],
            "duration": [timedelta(seconds=end - start) for start, end in zip(starts, ends, strict=True)],
            "record_start": "2030-05-01T12:00:00+02:00",
        }
    )
    frame.with_columns(pl.col("start").dt.replace_time_zone("UTC")).write_parquet(tmp_path / "intervals.parquet")
    assert timeline(prepare(APART, "--intervals", tmp_path / "intervals.parquet", "--window", "2s").arrays) == EXPECTED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("label,start,end\nsit,0,4", "has no unit; give --time-unit"),
        ("label,starts,ends\nsit,0,4", "no column is the intervals' start"),
        ("label,start,end\nsit,0:00:00,0:00:04", "may be a time of day, or"),
        ("label,start,end\nsit,01/02/2024 10:00,01/02/2024 11:00", "is not a time such as"),
        ("label,start_elapsed,end_elapsed\nsit,0:00,1:30", "is not a time such as 0:01:30"),
        ("label;start_ms;end_ms\nsit;0;4.000", "decimals or thousands"),
        ('label,start_s,end_s\nsit,0,"1,250"', "decimals or thousands"),
        ("label,start_s,end_ms\nsit,0,4", "make them agree"),
        ("label,start_s,end_s\nsit,0,4\nwalk,6,5", "row 3, column 'end_s': the interval ends before"),
        ("label,start_s,end_s\nsit,0,4\nwalk,6,", "row 3, column 'end_s'"),
        ("label,start_s,end_s\nsit,0,4\n,6,8", "the label is missing"),
        ("label,start_s,end_s\nsit,0,9\nsit,1,2\nwalk,6,8", "rows 2 and 4 overlap"),
        ("label,start_clock,end_clock\nsit,23:00,01:00\nwalk,00:30,02:00", "rows 2 and 3 overlap"),
        ("label,start_s,end_s\nsit,100,400", "lie outside it, so check their unit"),
        ("label,start,end\nsit,2024-02-01 00:00Z,2024-02-01 00:01Z", "no time zone"),
        ("record,label,start_s,end_s\nb,sit,0,4", "names a file"),
        ("record,user,label,start_s,end_s\na,1,sit,0,4\na,2,walk,4,8", "conflicting user"),
        ("1 1 5 250 1232\n1 1 7 1233 1392", "it has no header"),
    ],
)
def test_a_table_that_is_unclear_or_wrong_is_refused(with_intervals, table, message):
    assert message in with_intervals(table, APART, status=2)


def test_gaps_get_the_background_and_overlaps_several_labels(records, with_intervals):
    write_motion(records / "b", noise(1, seconds=4))
    table = "record,event,start_s,end_s\na,fit,2,6\na,fit,90,95\nc,fit,0,1\n"
    arrays, dropped, text = with_intervals(table, APART)
    assert timeline(arrays) == [(2, "fit"), (4, "fit")]
    assert dropped == {"b": "no interval in the table", "c": "intervals with no file"}
    assert "outside their records, so check their unit: a (1)" in text
    assert " ".join(with_intervals(table, APART, "--background", "-").arrays["y"]) == "- fit fit - - - - -"
    arrays = with_intervals(f"{table}a,fall,4,8\n", APART, "--task", "multilabel").arrays
    assert (arrays["classes"].tolist(), arrays["y"].tolist()) == (["fall", "fit"], [[0, 1], [1, 1], [1, 0]])


def test_either_table_gives_subjects_features_and_the_split(records, with_intervals):
    write_motion(records / "b", noise(1))
    table = "file,person,kind,start_s,end_s\na.hea,P1,sit,0,2\nb.hea,P2,sit,0,2\nb.hea,P2,walk,2,4\n"
    flags = ("--label", "kind", "--test-where", "person=P2", "--features", "age")
    arrays = with_intervals(table, *flags, labels="record,age\na,30\nb,40\n").arrays
    assert arrays["groups"].tolist() == ["P1", "P2", "P2"]
    assert arrays["split"].tolist() == ["train", "test", "test"]
    assert arrays["features"].tolist() == [[30], [40], [40]]


def test_a_sensor_that_rests_or_saturates_is_kept_and_nothing_speaks_of_ecgs(records, with_intervals):
    x = np.clip(noise(), -0.8, 0.8)
    x[100:400], x[520:540, 1] = 0.1, np.nan
    write_motion(records / "a", x)
    table = "label,start_s,end_s\nsit,0,6\nwalk,6,12\n"
    arrays, _, text = with_intervals(table, APART)
    assert (arrays["starts"] / RATE).tolist() == [0, 2, 4, 6, 8]
    assert "Channels at fault: y (missing signal" in text
    assert not any(word in text.replace(str(records.parent), "").lower() for word in ("ecg", "lead", "beat"))
    assert "flat signal" in with_intervals(table, APART, "--ecg").text


@given(
    st.lists(st.tuples(st.integers(-3, 30), st.integers(0, 12), st.sampled_from("abc")), max_size=6),
    st.integers(1, 8),
    st.sampled_from([0.5, 0.75, 1]),
)
def test_a_spans_labels_are_those_that_counting_its_seconds_gives(stretches, length, share):
    starts, lengths, labels = (np.array([stretch[field] for stretch in stretches]) for field in range(3))
    intervals = Intervals(starts.astype(float), (starts + lengths).astype(float), labels.astype(str))
    found, reasons = label_spans(intervals, np.arange(30.0), length, min_share=share, slack=0)
    for first in range(30):
        covered = dict.fromkeys("abc", 0)
        for second in range(first, first + length):
            for label in {label for start, count, label in stretches if start <= second < start + count}:
                covered[label] += 1
        needed = max(share * length, length / 2 + 0.1)
        on = [label for label, count in covered.items() if count >= needed]
        off = [label for label, count in covered.items() if length - count >= needed]
        assert found[first] == (";".join(on) if len(on) + len(off) == 3 else "")
        assert (reasons[first] == UNLABELLED) == (not any(covered.values()))
        assert (reasons[first] == "") == (found[first] != "")


def test_a_stride_of_no_whole_number_of_samples_does_not_drift(records, prepare):
    x = noise()
    write_motion(records / "a", x)
    arrays = prepare(APART, "--window", "1s", "--stride", "250ms").arrays
    assert np.abs(arrays["starts"] - 12.5 * np.arange(45)).max() <= 0.5
    np.testing.assert_allclose(arrays["x"], x[arrays["starts"][:, None] + np.arange(RATE)], atol=1e-3)


@pytest.mark.parametrize("record_count", [1, 6])
@pytest.mark.parametrize("stride", ["200ms", "1.96s"])
def test_overlapping_windows_never_straddle_a_split_by_row(records, with_intervals, tmp_path, record_count, stride):
    """A pure tone, or an overlap of two samples, could not be found from the samples alone."""
    table = "record,label,start_s,end_s\n"
    for number, name in enumerate("abcdef"[:record_count]):
        write_motion(records / name, np.sin((0.31 + number / 10) * np.arange(400 * RATE))[:, None])
        table += f"{name},sit,0,200\n{name},walk,200,400\n"
    arrays = with_intervals(table, APART, "--stride", stride, "--min-share", 0.5).arrays
    split = make_split(load_dataset(str(tmp_path / "rows.npz")), "row", seed=1)
    assert {"train", "validation", "test"} <= set(split.parts)
    used = np.flatnonzero(split.parts != LEFT_OUT)
    keys, starts = arrays["records"][used], arrays["starts"][used]
    overlaps = (keys[1:] == keys[:-1]) & (np.diff(starts) < 2 * RATE)
    assert overlaps.mean() > 0.5
    for sides in (split.parts[used], split.folds[used]):
        assert (sides[1:] == sides[:-1])[overlaps].all()
