"""Says what to do with a file whose format is not read."""

_SAVE = (
    "save the signals with numpy.savez('rows.npz', x=signals, y=labels, groups=subjects), where x is "
    "rows x length x channels, and give that file to search or run"
)
_CONVERT = "export or convert them to EDF, WFDB or CSV"

# These formats are read neither as labelled rows nor as records.
_ADVICE = {
    ".tsf": "TSF files are not read; give the same data set's .ts or .arff file to search or run",
    ".npy": f"an .npy file holds one array, and so no labels; load it (numpy.load) and {_SAVE}",
    ".pkl .pickle .pt .joblib": f"pickles are not read, because they can run code; load the arrays and {_SAVE}",
    ".gz .zip .bz2 .xz .zst .7z .tar .tgz .rar .wfdb": "a compressed file or archive is not read; unpack it first",
    ".dat": (
        "a .dat file is read only as the signal of a WFDB record; copy the headers (.hea) too and run prepare. "
        "If it is a table, rename it to .txt"
    ),
}
# These formats need advice only where records are expected. Each has its name and its remedy.
_RECORD_ADVICE = {
    ".json .wav": ("JSON and WAV files", "save each as CSV, with a column for each lead"),
    ".npz .ts .arff .parquet .pq .xlsx .xls": (
        "tables of rows",
        "they need no preparing, so give one to search or run",
    ),
    ".bdf": ("BDF files", _CONVERT),
    ".rec": ("REC files", "if they are EDF, change their extension to .edf"),
    ".scp": ("SCP-ECG files", _CONVERT),
    ".mwf .mfer": ("MFER files", _CONVERT),
    ".ecg .ishne": ("ISHNE and other .ecg files", _CONVERT),
    ".pdf .png .jpg .jpeg .tif .tiff": ("pictures of ECGs", "export the signals from the device as XML, DICOM or EDF"),
}


def advice_for(suffix: str) -> str | None:
    """Return why a known format is not read and what to do instead, or None if there is no advice for it."""
    for suffixes, advice in _ADVICE.items():
        if suffix in suffixes.split():
            return advice
    return None


def advice_for_record(suffix: str) -> str | None:
    """Return why a known format is not read as a record and what to do instead, or None."""
    for suffixes, (name, remedy) in _RECORD_ADVICE.items():
        if suffix in suffixes.split():
            return f"{name} are not supported as records; {remedy}"
    return advice_for(suffix)
