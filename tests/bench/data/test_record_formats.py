"""Tests WFDB, EDF and XML records as databases and devices really write them."""

import json
import re
import shutil
from datetime import date

import edfio
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from ecgs import heart, leads_of, write_edf, write_muse, write_wfdb
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.entries import RecordEntry, find_entries
from nas1d.bench.data.ecg.formats.records import UnreadableError, read_record
from nas1d.bench.data.ecg.formats.wfdb_headers import comment_fields
from nas1d.bench.data.ecg.new_records import cut_new_record

APART = "--one-record-per-subject"
COUNTS = np.round(1000 * heart()).astype("<i2")


def rewrite(path, old, new):
    content = path.read_bytes()
    assert re.search(old, content)
    path.write_bytes(re.sub(old, new, content))


def set_field(path, place, text, width=8):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(text.ljust(width))


def write_segment(records, name, counts, unit="mV", gain=1000, comment=""):
    np.column_stack(list(counts.values())).astype("<i2").tofile(records / f"{name}.dat")
    lines = [f"{name}.dat 16 {gain}/{unit} 16 0 0 0 0 {lead}\n" for lead in counts]
    length = len(next(iter(counts.values())))
    (records / f"{name}.hea").write_text(f"{name} {len(counts)} 500 {length}\n{''.join(lines)}{comment}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb"^a 3 500 5000", b"a.mat 3 500 5000 07-Jun-2020 10:11:12"),
        (rb"^a 3 500 5000", b"a 3 500 0"),
        (rb"^a 3 500 5000", b"a 3 500 5000 10:11:12 07/06/2150"),
        (rb"(?m)^a\b", b"exported/a"),
        (rb"(?m)^a\b", b"mitdb/100"),
        (rb"(?m)^a\b", b"before.renaming"),
        (rb"^", b"\xef\xbb\xbf"),
        (rb"\r?\n", b"\r"),
        (rb"/mV", b"/millivolts"),
        (rb"1000(\.0)?(\(0\))?/mV", b"1/\xb5V"),
    ],
)
def test_a_header_in_another_form_gives_the_same_rows(records, prepare, old, new):
    write_wfdb(records / "a", leads_of())
    rewrite(records / "a.hea", old, new)
    np.testing.assert_allclose(prepare(APART).arrays["x"][0], np.column_stack(list(leads_of().values())), atol=1e-3)


def test_upper_case_extensions_are_read(records):
    write_wfdb(records / "a", leads_of())
    for path in list(records.iterdir()):
        path.rename(path.with_suffix(path.suffix.upper()))
    (entry,) = find_entries(records / "a.DAT")
    np.testing.assert_allclose(read_record(entry.path).leads["i"].samples, heart(), atol=1e-3)


def test_every_sample_of_a_frame_is_kept(records, prepare):
    np.column_stack([COUNTS.reshape(-1, 8), np.arange(625)]).astype("<i2").tofile(records / "a.dat")
    (records / "a.hea").write_text("a 2 62.5 625\na.dat 16x8 1000 16 0 0 0 0 II\na.dat 16 1/Ohm 16 0 0 0 0 Resp\n")
    for flags in (("--lead", "II"), ()):
        np.testing.assert_allclose(prepare(APART, *flags).arrays["x"][0, :, 0], COUNTS / 1000, atol=1e-6)


def test_segments_are_one_record_and_are_joined_by_name_and_unit(records, prepare):
    write_segment(records, "a_1", {"I": COUNTS[:2000], "II": -COUNTS[:2000]}, comment="# Dx: AF\n")
    write_segment(records, "a_2", {"II": -COUNTS[3000:], "I": COUNTS[3000:]}, "uV", 1, comment="# Dx: AF\n")
    (records / "a_0.hea").write_text("a_0 2 500 0\n~ 0 1000/mV 16 0 0 0 0 I\n~ 0 1000/mV 16 0 0 0 0 II\n")
    (records / "a.hea").write_text("a/4 2 500 5000\na_0 0\na_1 2000\n~ 1000\na_2 2000\n")
    arrays = prepare(APART, "--window", "2s", "--label", "dx").arrays
    assert (arrays["groups"].tolist(), arrays["y"].tolist()) == (["a"] * 4, ["AF"] * 4)
    wanted = np.delete(COUNTS.reshape(5, 1000), 2, axis=0) / 1000
    np.testing.assert_allclose(arrays["x"], np.stack([wanted, -wanted], axis=2), atol=1e-6)
    (records / "a_2.hea").unlink()
    assert "its segment a_2.hea is missing" in prepare(APART, status=2)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("a.dat", rb"(?s)^(.{100})....", rb"\1ZZZZ", "fails its checksum"),
        ("a.dat", rb"(?s)^(.{100}).*", rb"\1", "a.dat.*ends early"),
        ("a.hea", rb"^a 3", b"a 2", "announces 2 signals and describes 3"),
        ("a.hea", rb"a\.dat 16", b"a.dat 61", "fails its checksum"),
        ("a.hea", rb"a\.dat", b"a.bin", "signal file a.bin is missing"),
    ],
)
def test_wfdb_files_that_disagree_with_their_header_are_refused(records, name, old, new, cause):
    write_wfdb(records / "a", leads_of())
    rewrite(records / name, old, new)
    with pytest.raises(UnreadableError, match=cause):
        read_record(records / "a.hea")


def test_a_matlab_signal_file_that_was_saved_again_is_not_read_as_noise(records):
    (records / "a.hea").write_text("a 1 500 5000\na.mat 16+24 1000/mV 16 0 0 0 0 ECG\n")
    scipy.io.savemat(records / "a.mat", {"val": COUNTS[None]}, format="4")
    np.testing.assert_allclose(read_record(records / "a.hea").leads["ecg"].samples, COUNTS / 1000, atol=1e-6)
    scipy.io.savemat(records / "a.mat", {"val": COUNTS[None]})
    with pytest.raises(UnreadableError, match="later MATLAB format"):
        read_record(records / "a.hea")


@pytest.mark.parametrize(
    ("comments", "fields"),
    [
        (["<age>: 50 <sex>: M <diagnoses>: old MI, AF"], {"age": "50", "sex": "M", "diagnoses": "old MI, AF"}),
        (["<age>: 65 <sex>: F <diagnoses> Angina"], {"age": "65", "sex": "F", "diagnoses": "Angina"}),
        (["Age: 62  Sex: M"], {"age": "62", "sex": "M"}),
        (["Age: 62, Site: B, Arm: 2"], {"age": "62", "site": "B", "arm": "2"}),
        (["Dx: old MI Age: 62; Heart rate: 60"], {"dx": "old MI", "age": "62", "heart rate": "60"}),
        (["Age:62 Sex:M"], {"age": "62", "sex": "M"}),
        ([" 69 M 1085 1629 x1", " Aldomet, Inderal"], {"age": "69", "sex": "M"}),
        ([" -1 M 742 654 x1"], {"sex": "M"}),
        ([" subject_id 10014354"], {"subject_id": "10014354"}),
        (["Dx: 1", "Dx: 2", "Rx: Unknown"], {"dx": "1,2"}),
        (["Start (local): 10:11:12"], {"start (local)": "10:11:12"}),
        (["Finding: old MI location: anterior"], {"finding": "old MI location: anterior"}),
    ],
)
def test_comments_give_each_of_their_fields(comments, fields):
    assert comment_fields(comments) == fields


def write_paused(path, starts):
    """Write an EDF+D file of ten data records of a second each."""
    signal = edfio.EdfSignal(heart(), 500, label="ECG I", physical_dimension="mV", physical_range=(-8, 8))
    edfio.Edf([signal], annotations=[edfio.EdfAnnotation(0, None, "room for longer times")]).write(path)
    content = bytearray(path.read_bytes().replace(b"EDF+C", b"EDF+D"))
    size = (len(content) - 768) // 10
    for number, start in enumerate(starts):
        first = 768 + number * size
        content[first + 1000 : first + size] = f"+{start}\x14\x14".encode().ljust(size - 1000, b"\0")
    path.write_bytes(content)


@pytest.mark.slow
@given(st.lists(st.sampled_from([0, 0, 0, 0.25, 10**6]), min_size=9, max_size=9))
def test_no_row_reaches_across_a_pause_and_each_starts_at_its_true_time(tmp_path_factory, pauses):
    starts = (np.arange(10) + np.cumsum([0, *pauses])).tolist()
    path = tmp_path_factory.getbasetemp() / "paused.edf"
    write_paused(path, starts)
    record = cut_new_record(
        PreprocessingConfig(leads=("I",), units=("mV",), rate=500, band=(), window=2), RecordEntry("a", path)
    )
    stretches = np.split(np.arange(10), np.flatnonzero(pauses) + 1)
    firsts = [first for stretch in stretches for first in stretch[:-1:2]]
    assert (record.starts / 500).tolist() == [starts[first] for first in firsts]
    for row, first in zip(record.x, firsts, strict=True):
        np.testing.assert_allclose(row[:, 0], heart()[500 * first :][:1000], atol=1e-3)


def test_a_paused_record_is_never_one_row(records, prepare):
    write_paused(records / "a.edf", [*range(5), *range(3605, 3610)])
    assert "paused while recording" in prepare(APART, status=2)
    assert len(prepare(APART, "--beats").arrays["x"]) == 12
    write_paused(records / "a.edf", [0] * 10)
    assert "start times are missing or out of order" in prepare(APART, status=2)


def write_channels(path, channels, **options):
    signals = [
        edfio.EdfSignal(samples, rate, label=name, physical_dimension=unit, physical_range=(-100, 100))
        for name, (samples, rate, unit) in channels.items()
    ]
    edfio.Edf(signals, **options).write(path)


def test_slow_channels_do_not_set_the_rate_and_a_flat_one_is_named(records, prepare):
    breath = np.sin(np.arange(250) / 16)
    channels = {"ECG": (heart(), 500, "mV"), "Thorax": (breath, 25, "mV"), "Abdomen": (-breath, 25, "mV")}
    write_channels(records / "a.edf", channels)
    np.testing.assert_allclose(prepare(APART).arrays["x"][0, :, 0], heart(), atol=0.01)
    write_channels(records / "a.edf", channels | {"SpO2": (np.full(10, 97.0), 1, "%")})
    assert re.search("SpO2 .flat signal.*--lead", prepare(APART, status=2))
    write_channels(records / "a.edf", channels | {"ECG": (heart(), 500, "")})
    assert "lead ECG is not in a physical unit" in prepare(APART, status=2)


def test_edf_rates_need_not_be_whole(records, prepare):
    channels = {"ECG": (heart(rate=62.5), 62.5, "mV"), "Temp": (np.arange(5.0), 0.5, "degC")}
    write_channels(records / "a.edf", channels, data_record_duration=2)
    assert json.loads(str(prepare(APART, "--lead", "ECG").arrays["recipe"]))["rate"] == 62.5


@pytest.mark.parametrize(("announced", "cause"), [(b"12", "cut short"), (b"4", "announces 4 .* holds 10")])
def test_an_edf_file_is_never_read_in_part(records, announced, cause):
    path = records / "a.edf"
    write_edf(path, leads_of())
    set_field(path, 236, b"-1")
    assert len(read_record(path).leads["i"].samples) == 5000
    set_field(path, 236, announced)
    with pytest.raises(UnreadableError, match=cause):
        read_record(path)


@pytest.mark.parametrize(
    ("unit", "low", "high", "zero"),
    [(b"uV", 0, 65535, 32768), (b"\x83\xcaV", -2048, 2047, 0), (b"\xe6V", -2048, 2047, 0)],
)
def test_edf_counts_are_read_as_their_range_and_unit_say(records, unit, low, high, zero):
    path = records / "a.edf"
    write_channels(path, {"ECG": (heart(), 500, "uV")})
    for number, value in enumerate((low - zero, high - zero, low, high)):
        set_field(path, 360 + 8 * number, str(value).encode())
    set_field(path, 352, unit)
    counts, wanted = COUNTS.astype(int) + zero, COUNTS / 1000
    if not zero:
        counts[7], wanted[7] = -32768, np.nan
    set_field(path, 512, counts.astype("<u2").tobytes())
    lead = read_record(path).leads["ecg"]
    assert lead.unit == "mV"
    np.testing.assert_allclose(lead.samples, wanted, atol=1e-6)


@pytest.mark.parametrize(("born", "taken", "age"), [(1990, None, ""), (2030, date(2080, 6, 1), "50")])
def test_hidden_dates_cost_no_record(records, prepare, born, taken, age):
    patient, recording = edfio.Patient(birthdate=date(born, 1, 1)), edfio.Recording(startdate=taken)
    write_channels(records / "a.edf", {"I": (heart(), 500, "mV")}, patient=patient, recording=recording, annotations=[])
    assert prepare(APART, "--by", "age").arrays["by_age"].tolist() == [age]


def test_an_edf_file_with_a_wfdb_header_is_one_record(records):
    write_edf(records / "a.edf", leads_of())
    (records / "a.hea").write_text("a 1 1 10\na.edf 16x500+512 1000 16 0 0 0 0 I\n")
    assert [entry.key for entry in find_entries(records)] == ["a"]


def test_limb_leads_are_computed_where_they_are_not_stored(records, prepare):
    lead_i, lead_ii = heart(1), heart(2) * 1.5
    limbs = {
        "III": lead_ii - lead_i,
        "aVR": -(lead_i + lead_ii) / 2,
        "aVL": lead_i - lead_ii / 2,
        "aVF": lead_ii - lead_i / 2,
    }
    write_muse(records / "a.xml", {"I": lead_i, "II": lead_ii}, "P1")
    wanted = np.column_stack(list(limbs.values()))
    np.testing.assert_allclose(prepare(APART, "--lead", ",".join(limbs)).arrays["x"][0], wanted, atol=2e-3)
    write_muse(records / "a.xml", {"I": 0 * lead_i, "II": lead_ii}, "P1")
    assert "flat signal" in prepare(APART, "--lead", "aVF", status=2)
    write_muse(records / "a.xml", {"-aVR": -limbs["aVR"]}, "P1")
    np.testing.assert_allclose(prepare(APART, "--lead", "aVR").arrays["x"][0, :, 0], limbs["aVR"], atol=1e-3)


def test_a_muse_lead_that_fails_its_checksum_is_refused(records):
    write_muse(records / "a.xml", leads_of(), "P1")
    rewrite(records / "a.xml", rb"<LeadID>", b"<LeadDataCRC32>1234</LeadDataCRC32><LeadID>")
    with pytest.raises(UnreadableError, match="fails its checksum"):
        read_record(records / "a.xml")


@pytest.mark.parametrize(
    ("suffix", "words"),
    [
        (".wav", "WAV.*as CSV"),
        (".dat", "copy the headers"),
        (".scp", "SCP-ECG"),
        (".zip", "unpack"),
    ],
)
def test_another_format_is_named_with_what_to_do(command, records, prepare, suffix, words):
    (records / "labels.csv").write_text("record,label\na,1\n")
    path = records / f"a{suffix}"
    path.write_text("1\n" * 100)
    assert re.search(words, prepare(APART, status=2))
    assert re.search(words, command("prepare", path, "--out", records / "rows.npz", status=2))


def test_a_record_in_another_format_is_listed_and_not_skipped(records, prepare):
    write_edf(records / "a.edf", leads_of())
    shutil.copy(records / "a.edf", records / "b.bdf")
    assert prepare(APART).arrays["records"].tolist() == ["a"]
    assert "b,,unreadable" in (records.parent / "rows.dropped.csv").read_text()


def test_a_monitors_slow_measurements_do_not_choose_the_leads(records, prepare):
    write_wfdb(records / "a", {"HR": np.linspace(6, 8, 50)}, rate=1)
    write_wfdb(records / "b", leads_of())
    assert prepare(APART).arrays["records"].tolist() == ["b"]
