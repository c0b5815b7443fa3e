"""Tests that a part of a record is what reading it whole gives."""

import tracemalloc

import numpy as np
import pytest
import wfdb

from ecgs import leads_of, write_edf, write_wfdb
from nas1d.bench.data.ecg.entries import find_entries
from nas1d.bench.data.ecg.formats import long_records
from nas1d.bench.data.ecg.formats.long_records import open_record
from nas1d.bench.data.ecg.formats.records import UnreadableError

LEADS = leads_of(rate=360, seconds=20)


def write_212(path):
    x = np.column_stack(list(LEADS.values()))
    wfdb.write_signals(
        path, x, fs=360, kind="physical", formats=["212"] * 3, channel_names=list(LEADS), units=["mV"] * 3
    )


WRITERS = {
    "16": lambda path: write_wfdb(path, LEADS, rate=360),
    "212": write_212,
    "edf": lambda path: write_edf(path.with_suffix(".edf"), LEADS, rate=360),
    "text": lambda path: np.savetxt(path.with_suffix(".txt"), LEADS["I"], header="fs: 360"),
}


@pytest.mark.parametrize("form", WRITERS)
def test_any_part_is_that_of_the_whole_record(records, monkeypatch, form):
    monkeypatch.setattr(long_records, "MAX_WHOLE_EDF_BYTES", 0)
    WRITERS[form](records / "a")
    [entry] = find_entries(records)
    whole, opened = entry.read(), open_record(entry)
    opened.verify()
    assert (opened.frame_rate, opened.stretches) == (360, [(0, 20)])
    for start, end in [(0, 20), *np.sort(np.random.default_rng(0).uniform(0, 20, (8, 2)))]:
        part = opened.read(start, end)
        assert part.metadata == whole.metadata
        for key, lead in whole.leads.items():
            np.testing.assert_array_equal(part.leads[key].samples, lead.samples[round(360 * start) : round(360 * end)])


def test_a_part_after_a_pause_is_found_by_its_time(records):
    times = np.r_[0:500, 6000:6300] / 100
    np.savetxt(records / "a.txt", np.c_[times, np.sin(times)], header="time ecg")
    opened = open_record(find_entries(records)[0])
    assert opened.stretches == [(0, 5), (60, 63)]
    np.testing.assert_allclose(opened.read(61, 63).leads["ecg"].samples, np.sin(times[600:]), atol=1e-6)


def test_a_long_record_is_verified_in_little_memory(records, monkeypatch):
    monkeypatch.setattr("nas1d.bench.data.ecg.formats.wfdb_records._VALUES_AT_ONCE", 2**16)
    write_wfdb(records / "a", {"I": np.tile(LEADS["I"], 150)}, rate=360)
    [entry] = find_entries(records)
    content = (records / "a.dat").read_bytes()
    tracemalloc.start()
    open_record(entry).verify()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(content)
    for damaged in (content[:-2] + b"\1\1", content[:-1000]):
        (records / "a.dat").write_bytes(damaged)
        with pytest.raises(UnreadableError):
            open_record(entry).verify()
