"""Tests MATLAB, HDF5, ARFF and DICOM files, as rows and as records."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pydicom
import pydicom.data
import pytest
import scipy.io

from ecgs import heart, leads_of, write_edf
from nas1d.bench.data import arrays
from nas1d.bench.data.ecg.entries import find_entries
from nas1d.bench.data.ecg.formats.records import UnreadableError, read_record
from nas1d.bench.data.loading import holds_records, load_dataset
from nas1d.bench.data.readers.array_files import matlab
from nas1d.bench.data.reading import ReadOptions
from nas1d.strategies.core.errors import InputError

X = np.random.default_rng(0).normal(size=(30, 40, 2)).round(3)
Y = np.array(["N", "Störung", "V"] * 10)
SUBJECTS = np.arange(30) // 2
RECORD = np.stack([heart(0, 250, 2), heart(1, 250, 2)])
DICOM = pydicom.data.get_testdata_file("waveform_ecg.dcm", download=False)


def save_matlab(path, variables):
    def as_cells(value):
        if isinstance(value, dict):
            return {name: as_cells(part) for name, part in value.items()}
        return value.astype(object) if isinstance(value, np.ndarray) and value.dtype.kind == "U" else value

    scipy.io.savemat(path, as_cells(variables), do_compression=True)


def save_matlab_73(path, variables):
    """Write the variables as MATLAB's save -v7.3 does."""

    def add(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for part in value.items():
                add(item, *part)
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([list(map(ord, value))], "u2").T), "char"
        elif np.asarray(value).dtype.kind == "U":
            cells = group.file.require_group("#refs#")
            references = [add(cells, str(len(cells)), str(text)).ref for text in value]
            item, kind = group.create_dataset(name, data=[references], dtype=h5py.ref_dtype), "cell"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).T, dtype=float), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for variable in variables.items():
            add(file, *variable)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path, variables):
    def add(group, name, value):
        if isinstance(value, dict):
            for part in value.items():
                add(group.require_group(name), *part)
        elif np.isscalar(value):
            group.attrs[name] = value
        else:
            group[name] = np.char.encode(value) if value.dtype.kind == "U" else value

    with h5py.File(path, "w") as file:
        for variable in variables.items():
            add(file, *variable)


@pytest.fixture(params=[(save_matlab, ".mat"), (save_matlab_73, ".mat"), (save_hdf5, ".h5")], ids=["5", "7.3", "hdf5"])
def save(request, records):
    """Return a function that saves variables in one of the formats, and gives the file."""
    write, suffix = request.param

    def call(variables, stem="a"):
        write(records / f"{stem}{suffix}", variables)
        return records / f"{stem}{suffix}"

    return call


@pytest.fixture
def clean(tmp_path):
    np.savez(tmp_path / "clean.npz", x=X, y=Y, groups=SUBJECTS)
    return load_dataset(str(tmp_path / "clean.npz"))


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (1, 2, 0)])
def test_rows_are_those_of_an_npz_file_whatever_their_axes(save, clean, axes):
    study = {"Data": X.transpose(axes), "Labels": Y, "patient": SUBJECTS * 1.0, "Fs": 250.0}
    path = save({"study": study, "leads": np.array(["II", "V1"])})
    dataset = load_dataset(str(path))
    assert (dataset.fingerprint, dataset.rate, dataset.channels) == (clean.fingerprint, 250, ("II", "V1"))
    assert not holds_records(str(path))


def test_rows_that_lack_labels_or_have_two_signals_are_explained(save):
    path = save({"tracings": X, "rhythm": Y})
    with pytest.raises(InputError, match=r"'tracings' \(30 x 40 x 2\).*--label.*prepare"):
        load_dataset(str(path))
    assert load_dataset(str(path), ReadOptions(label="rhythm")).x.shape == X.shape
    path = save({"raw": X, "filtered": X, "y": Y})
    with pytest.raises(InputError, match="several arrays could be"):
        load_dataset(str(path))
    assert load_dataset(str(path), ReadOptions(ignore=("raw",))).x.shape == X.shape


@pytest.mark.parametrize(
    "signals",
    [
        {"data": 1000 * RECORD, "leads": np.array(["II", "V1"]), "fs": 250},
        {"val": 1000 * RECORD.T, "labels": np.array(["II", "V1"]), "time": np.arange(500) / 250},
        {"II": 1000 * RECORD[0], "V1": 1000 * RECORD[1], "sampling_rate": 250},
    ],
)
def test_a_record_is_read_with_what_its_file_states(save, signals):
    path = save({"ECG": {**signals, "units": "uV", "age": 63, "patient_id": 7.0}})
    [entry] = find_entries(path)
    record = entry.read()
    assert [(lead.name, lead.unit, lead.rate) for lead in record.leads.values()] == [
        ("II", "mV", 250),
        ("V1", "mV", 250),
    ]
    np.testing.assert_allclose([lead.samples for lead in record.leads.values()], RECORD, atol=1e-6)
    assert (record.metadata["age"], record.metadata["subject"]) == ("63", "7")
    assert holds_records(str(path))


def test_a_stack_of_records_is_joined_to_its_table_by_key(save, records, prepare):
    save({"tracings": X[:3], "exam_id": np.array([30, 10, 20])}, "part0")
    save({"tracings": X[3:5], "exam_id": np.array([50, 40])}, "part1")
    save({"labels": np.arange(30)}, "codes")
    (records / "exams.csv").write_text("exam_id,AF,patient_id\n10,a,1\n20,b,2\n30,c,3\n40,d,4\n50,e,5\n")
    prepared = prepare("--labels", records / "exams.csv", "--label", "AF", "--rate", 400)
    assert (prepared.arrays["y"].tolist(), prepared.dropped) == (list("cabed"), {})
    np.testing.assert_allclose(prepared.arrays["x"], X[:5], atol=1e-6)


@pytest.mark.parametrize("keys", [["p1/ecg", "p2/ecg", "p3/ecg"], ["a/b", "a_b", "c\\b"], ["../a", "/b", "c"]])
def test_stacked_records_get_distinct_keys_that_name_no_folder(keys, tmp_path):
    with h5py.File(tmp_path / "stack.h5", "w") as file:
        file["tracings"], file["records"] = X[:3], keys
    found = [entry.key for entry in find_entries(tmp_path / "stack.h5")]
    assert len(set(found)) == 3 and not any("/" in key for key in found)


def test_a_file_that_is_cut_short_is_refused(save):
    path = save({"x": X, "y": Y})
    content = path.read_bytes()
    for length in (0, 100, 600, len(content) // 2):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="damaged"):
            load_dataset(str(path))
        with pytest.raises(UnreadableError, match="damaged"):
            find_entries(path)[0].read()


def test_a_matlab_file_with_a_wrong_type_is_refused_before_scipy_crashes_on_it(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"study": {"x": X, "y": Y}})
    content, tag = (tmp_path / "a.mat").read_bytes(), X.nbytes.to_bytes(4, "little")
    for kind in (8, 14, 200):
        (tmp_path / "a.mat").write_bytes(content.replace(b"\x09\0\0\0" + tag, kind.to_bytes(4, "little") + tag))
        with pytest.raises(InputError, match="damaged"):
            load_dataset(str(tmp_path / "a.mat"))


def test_too_many_values_are_refused_before_they_are_loaded(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (30, 10**11), "f4", chunks=(1, 1000))
        file["y"] = np.arange(30) % 2
    with pytest.raises(InputError, match="the limit is"):
        load_dataset(str(tmp_path / "a.h5"))
    with pytest.raises(UnreadableError, match="the limit is"):
        find_entries(tmp_path / "a.h5")[0].read()
    save_matlab(tmp_path / "nested.mat", {"study": {"x": np.zeros((30, 1000)), "y": Y}})
    save_matlab(tmp_path / "plain.mat", {"x": np.zeros((30, 1000)), "y": Y})
    monkeypatch.setattr(scipy.io, "loadmat", None)
    monkeypatch.setattr(matlab, "MAX_UNPACKED_BYTES", 10**5)
    monkeypatch.setattr(arrays, "MAX_VALUES", 10**4)
    for name, words in (("nested.mat", "unpacks to over"), ("plain.mat", "the limit is")):
        with pytest.raises(InputError, match=words):
            load_dataset(str(tmp_path / name))


@pytest.mark.parametrize("way", ["link", "soft link", "virtual", "external storage"])
@pytest.mark.parametrize(("write", "name"), [(save_hdf5, "a.h5"), (save_matlab_73, "a.mat")])
def test_values_in_another_file_are_never_read(tmp_path, way, write, name):
    other, x = str(tmp_path / "other.h5"), X[:, :, 0]
    save_hdf5(other, {"x": x})
    write(tmp_path / name, {"y": Y})
    with h5py.File(tmp_path / name, "r+") as file:
        file["loop"] = file["/"]
        if way == "link":
            file["x"] = h5py.ExternalLink(other, "x")
        elif way == "soft link":
            file["door"], file["x"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/door/x")
        elif way == "virtual":
            layout = h5py.VirtualLayout(x.shape, x.dtype)
            layout[:] = h5py.VirtualSource(other, "x", x.shape)
            file.create_virtual_dataset("x", layout).attrs["MATLAB_class"] = "double"
        else:
            file.create_dataset("x", data=x, external=tmp_path / "raw").attrs["MATLAB_class"] = "double"
    with pytest.raises(InputError, match=r"no array of signals.*'x' is a link, or has its values in another file"):
        load_dataset(str(tmp_path / name))


def test_a_matlab_object_is_named_and_the_rest_is_read(tmp_path):
    table = scipy.io.matlab.MatlabObject(np.array([(X,)], [("x", object)]), "table")
    save_matlab(tmp_path / "5.mat", {"t": table, "y": Y})
    save_matlab_73(tmp_path / "7.mat", {"t": {"x": X}, "y": Y})
    with h5py.File(tmp_path / "7.mat", "r+") as file:
        file["t"].attrs["MATLAB_class"] = np.bytes_("table")
    for name in ("5.mat", "7.mat"):
        with pytest.raises(InputError, match="'t' is a MATLAB object"):
            load_dataset(str(tmp_path / name))
    save_matlab(tmp_path / "5.mat", {"t": table, "x": X, "y": Y})
    assert load_dataset(str(tmp_path / "5.mat")).x.shape == X.shape


def arff(rows=slice(None)):
    """Return the rows as the UEA archive writes them, with a subject."""
    samples = "".join(f"  @ATTRIBUTE att{number} NUMERIC\n" for number in range(40))
    header = (
        f"% Made up\n@RELATION 'the beats'\n\n@attribute 'patient id' string\n@attribute beat relational\n{samples}"
        "@end beat\n@attribute class { N, 'Störung',V }\n\n@DATA\n"
    )
    signals = ["\\n".join(",".join(map(str, channel)) for channel in x.T) for x in X]
    lines = [f"{subject},'{signal}', \"{label}\"" for subject, signal, label in zip(SUBJECTS, signals, Y, strict=True)]
    return header + "\n".join(lines[rows]) + "\n"


def test_arff_rows_are_those_of_an_npz_file(tmp_path, clean):
    (tmp_path / "rows.txt").write_text(arff(), "utf-8", newline="\r\n")
    assert load_dataset(str(tmp_path / "rows.txt")).fingerprint == clean.fingerprint
    frame = pd.DataFrame(X[:, :, 0]).add_prefix("att").assign(target=np.arange(30) % 2)
    frame.iloc[3, 5] = np.nan
    frame.to_csv(tmp_path / "flat.csv", index=False)
    header = "".join(f"@attribute {name} {'{0,1}' if name == 'target' else 'real'}\n" for name in frame)
    cells = frame.to_csv(index=False, header=False, na_rep="?")
    (tmp_path / "flat.arff").write_text(f"@relation r\n{header}@data\n{cells}")
    assert len({load_dataset(str(tmp_path / name)).fingerprint for name in ("flat.csv", "flat.arff")}) == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (arff()[:-200], "line 79.*values for 3"),
        (arff().replace('"V"', "W", 1), "line 52.*'W' is not one of"),
        (arff().replace("'0.126,", "'", 1), "line 50.*40 values"),
        (arff().replace("'0.126,", "'abc,", 1), "line 50.*abc"),
        (arff(slice(0)), "no @data line with rows"),
        (arff(slice(0)) + "{1 2}", "sparse"),
    ],
    ids=lambda value: value[-12:],
)
def test_bad_arff_is_refused_with_its_line(tmp_path, content, words):
    (tmp_path / "rows.arff").write_text(content, "utf-8")
    with pytest.raises(InputError, match=words):
        load_dataset(str(tmp_path / "rows.arff"))


def test_a_dicom_ecg_has_the_samples_that_pydicom_gives(records, prepare):
    shutil.copy(DICOM, records / "a.dcm")
    prepared = prepare("--label", "sex")
    microvolts = pydicom.dcmread(DICOM).waveform_array(0)
    np.testing.assert_allclose(prepared.arrays["x"][0], microvolts / 1000, atol=1e-6)
    assert (prepared.arrays["groups"].tolist(), prepared.arrays["y"].tolist()) == (["642341"], ["F"])
    write_edf(records / "a.edf", leads_of())
    assert [entry.path.name for entry in find_entries(records)] == ["a.edf"]


def test_a_dicom_file_that_is_cut_short_or_deflated_is_refused(tmp_path):
    dataset = pydicom.dcmread(DICOM)
    dataset.save_as(tmp_path / "a.dcm")
    (tmp_path / "a.dcm").write_bytes((tmp_path / "a.dcm").read_bytes()[:100_000])
    with pytest.raises(UnreadableError):
        read_record(tmp_path / "a.dcm")
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(UnreadableError, match="deflated"):
        read_record(tmp_path / "a.dcm")
