"""Tests `prepare` on a user's own whole records: their lengths, lists of labels, and the quick ways of reading."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ptbxl import twelve_leads

from ecgs import heart, leads_of, write_wfdb
from nas1d.bench.data.ecg import survey
from nas1d.bench.data.ecg.detectors.quality import bad_samples, bad_samples_by_lead
from nas1d.bench.data.ecg.formats import wfdb_records
from nas1d.bench.data.ecg.formats.records import read_record
from nas1d.bench.data.ecg.formats.wfdb_headers import header_lines
from nas1d.bench.data.ecg.formats.wfdb_plain import plain_header
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.loading import load_dataset

APART = "--one-record-per-subject"


def labels_of(arrays):
    return [arrays["classes"][row > 0].tolist() for row in arrays["y"]]


def test_records_keep_their_lengths_and_a_table_with_no_header_needs_no_flags(records, prepare):
    for number, seconds in enumerate((9, 60, 30)):
        write_wfdb(records / f"A0000{number}", {"ECG": heart(number, 300, seconds)}, 300)
    arrays, dropped, text = prepare(APART, labels="A00000,N\nA00001,~\nA00002,N\n")
    assert (arrays["x"].shape, arrays["lengths"].tolist(), dropped) == ((29_700, 1), [2700, 18_000, 9000], {})
    assert arrays["y"].tolist() == ["N", "~", "N"]
    assert "2,700 to 18,000 samples" in text


@pytest.mark.parametrize("tabled", [False, True])
@pytest.mark.parametrize(
    "cells",
    [
        ["164934002,426783006", "426783006", "59118001,164934002"],
        ["164934002;426783006", "426783006", "59118001; 164934002"],
        ["{'164934002': 100.0, '426783006': 0.0}", "{'426783006': 50.0}", "{'59118001': 0.0, '164934002': 0.0}"],
    ],
)
def test_cells_and_comments_that_list_codes_give_a_column_for_each(records, prepare, cells, tabled):
    for number, cell in enumerate(cells):
        write_wfdb(records / f"r{number}", leads_of(number, seconds=2), comments=None if tabled else [f"Dx: {cell}"])
    table = "record,dx\n" + "".join(f'r{number},"{cell}"\n' for number, cell in enumerate(cells)) if tabled else None
    arrays = prepare(APART, "--label", "dx", labels=table).arrays
    assert labels_of(arrays) == [["164934002", "426783006"], ["426783006"], ["164934002", "59118001"]]
    assert load_dataset(str(records.parent / "rows.npz")).task.name == "multilabel"
    arrays = prepare(APART, "--label", "dx", "--positive", "59118001", labels=table).arrays
    assert arrays["y"].tolist() == ["not 59118001", "not 59118001", "59118001"]


def test_an_empty_cell_is_no_label_at_all_only_where_the_task_is_given(records, prepare):
    for number in range(4):
        write_wfdb(records / f"r{number}", leads_of(number, seconds=2))
    table = "record,label\nr0,AF;LBBB\nr1,AF\nr2,\nr3,[]\n"
    arrays, dropped, _ = prepare(APART, labels=table)
    assert (labels_of(arrays), dropped) == ([["AF", "LBBB"], ["AF"], []], {"r2": "no label"})
    assert labels_of(prepare(APART, "--task", "multilabel", labels=table).arrays) == [["AF", "LBBB"], ["AF"], [], []]


def test_cells_that_may_be_classes_or_lists_need_a_task_which_the_file_remembers(records, prepare):
    cells = ["infarct, old", "infarct", "normal"] * 2
    for number in range(len(cells)):
        write_wfdb(records / f"r{number}", leads_of(number, seconds=2))
    table = "record,label\n" + "".join(f'r{number},"{cell}"\n' for number, cell in enumerate(cells))
    assert "--task classification or --task multilabel" in prepare(APART, labels=table, status=2)
    for task, classes in (("classification", "infarct, old"), ("multilabel", "old")):
        prepare(APART, "--task", task, labels=table)
        assert set(load_dataset(str(records.parent / "rows.npz")).classes) == {"infarct", "normal", classes}


def test_copies_of_a_record_agree_if_they_list_the_same_codes_in_any_order(records, prepare):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_wfdb(records / name, leads_of(seed, seconds=2))
    assert prepare(APART, labels="record,label\na,AF;PVC\nb,PVC;AF\nc,AF\n").dropped == {"b": "duplicate"}


def test_a_whole_record_stays_with_a_few_leads_that_were_not_recorded(records, prepare):
    for seed, (name, absent) in enumerate({"adult": "", "child": "V2 V4 V6", "limbs": "V1 V2 V4 V6"}.items()):
        write_wfdb(records / name, twelve_leads(seed) | dict.fromkeys(absent.split(), np.zeros(1000)), 100)
    _, dropped, text = prepare(APART, "--task", "multilabel", labels="record,label\nadult,AF\nchild,AF\nlimbs,AF;PVC\n")
    assert (dropped, "drops them): child." in text) == ({"limbs": "flat signal"}, True)
    lines = [line.split() for line in text.splitlines()]
    assert ["dropped", "because", "all", "AF", "PVC"] in lines and ["records", "flat", "signal", *"111"] in lines
    for flags in (("--most-bad", 0), ("--window", "5s")):
        assert set(prepare(APART, *flags).dropped) == {"child", "limbs"}


@pytest.mark.parametrize(("seconds", "faults"), [(0.1, set()), (0.5, {"clipped signal"})])
def test_a_briefly_repeated_last_sample_is_not_clipping(seconds, faults):
    samples = np.r_[heart(), np.full(round(500 * seconds), -0.6)].astype(np.float32)
    assert set(bad_samples(Lead("I", samples, 500, "mV"))) == faults


@pytest.mark.parametrize(("limit", "rate"), [(9000, 500), (8999, 250), (3000, 100)])
def test_the_rate_is_lowered_only_where_the_records_would_not_fit(records, prepare, monkeypatch, limit, rate):
    monkeypatch.setattr(survey, "MAX_VALUES", limit)
    for number in range(3):
        write_wfdb(records / f"r{number}", leads_of(number, seconds=2))
    arrays, _, text = prepare(APART)
    assert (json.loads(str(arrays["recipe"]))["rate"], arrays["x"].shape[1]) == (rate, 2 * rate)
    assert ("they are resampled" in text) == (rate < 500)


@given(
    seed=st.integers(0, 1000),
    start=st.sampled_from(["", " 05:05:15 1/05/2000", " 23:00:00 31/12/1999 "]),
    storage=st.sampled_from(["16", "16x1", "16+24", "16x1+24"]),
    gain=st.sampled_from(["1000", "1000.0(0)", "200.5(-17)", "0", "1.(3)"]),
    unit=st.sampled_from(["mV", "mv", "uV", "mmHg"]),
    zero=st.sampled_from([0, 1024]),
)
def test_a_plain_record_is_read_exactly_as_the_library_reads_it(tmp_path, seed, start, storage, gain, unit, zero):
    counts = np.random.default_rng(seed).integers(-(2**15), 2**15, (40, 3)).astype("<i2")
    counts[seed % 40, 1] = -(2**15)
    (tmp_path / "a.dat").write_bytes(bytes(24 * ("+" in storage)) + counts.tobytes() + bytes(6 * (seed % 2)))
    lines = [
        f"a.dat {storage} {gain}/{unit} 16 {zero} {lead[0]} {lead.sum(dtype=np.int16)} 0 {name}"
        for name, lead in zip(("I", "aVR", "V1"), counts.T, strict=True)
    ]
    (header := tmp_path / "a.hea").write_text("\n".join([f"a 3 257.5 40{start}", *lines, "# Dx: 1,2"]))
    assert plain_header(header_lines(header)[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wfdb_records, "wfdb", None)
        quick = read_record(header)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wfdb_records, "plain_header", lambda lines: None)
        usual = read_record(header)
    assert quick.metadata == usual.metadata
    for ours, theirs in zip(quick.leads.values(), usual.leads.values(), strict=True):
        assert (ours.name, ours.rate, ours.unit) == (theirs.name, theirs.rate, theirs.unit)
        np.testing.assert_array_equal(ours.samples, theirs.samples)


@given(st.integers(0, 10_000), st.sampled_from([1, 50, 100, 257, 500]), st.sampled_from([0.003, 0.05, 1]))
def test_judging_leads_together_finds_every_fault_that_each_has_alone(seed, rate, gain):
    rng, times = np.random.default_rng(seed), np.arange(10 * rate) / rate
    signal, start = gain * heart(seed, rate), rng.uniform(0, 7.5)
    stretch = (times >= start) & (times < start + rng.uniform(1.9, 2.5))
    hum = rng.uniform(0.01, 1) * np.sin(2 * np.pi * rng.choice([50, 60]) * times + 1)
    spoiled = [
        signal,
        np.where(stretch, 0.1 * gain, signal),
        np.clip(signal, None, gain * rng.uniform(0.3, 1)),
        np.clip(-signal, -gain * rng.uniform(0.3, 1), None),
        hum + rng.uniform(0, 0.2) * signal + 300,
        np.where(abs(times - 5) < 2.5, hum, signal),
    ]
    leads = [Lead("I", samples.astype(np.float32), rate, "mV") for samples in spoiled]
    for together, alone in zip(bad_samples_by_lead(leads), map(bad_samples, leads), strict=True):
        assert together.keys() == alone.keys()
