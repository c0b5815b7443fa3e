"""Tests tables with unusual layouts, and files in other formats than their names say."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.ndimage import gaussian_filter1d

from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.data.loading import holds_records, load_dataset, read_source
from nas1d.bench.data.readers.tabular.dates import dated_runs
from nas1d.bench.data.reading import ReadOptions
from nas1d.strategies.core.errors import InputError

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 24)).round(2), np.array(["a", "b"] * 30)
CLEAN = make_dataset("", X, Y).fingerprint
FRAME = pd.DataFrame(X).add_prefix("s").assign(label=Y)
LEADS = ["I", "II", "III", "aVR", "aVL", "aVF", *(f"V{number}" for number in range(1, 7))]
NOISE = RNG.normal(size=(400, 32)).round(3)
SMOOTH = gaussian_filter1d(NOISE, 3, axis=0).round(4)
RECORD, STEP = np.divmod(np.arange(400), 50)


def load(tmp_path, content, name="rows.csv", **reading):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(str(tmp_path / name), ReadOptions(**reading))


def long(names, values=NOISE, **columns):
    measured = dict(zip(names, values.T, strict=False))
    return pd.DataFrame({"record": RECORD, **columns, **measured, "label": RECORD % 2})


def numbered(stem, count):
    return [f"{stem}{number}" for number in range(1, count + 1)]


LONG = {
    "twelve leads": long(LEADS, time=STEP),
    "twelve leads and no time": long(LEADS),
    "chest leads": long(LEADS[6:], t=STEP / 500),
    "numbered channels": long(numbered("ch", 32), sample=STEP),
    "numbered channels and a running clock": long(numbered("channel_", 8), timestamp=1.7e9 + np.arange(400) / 50),
    "values": long(["value"], dim_id=STEP % 2, reading_id=STEP // 2),
    "melted": long(["value"], variable=[f"s{step}" for step in STEP]).sort_values("variable"),
    "axes": long("xyz").rename(columns={"label": "activity"}),
    "dates": long(["sales", "price"], date=pd.date_range("2020", periods=400)),
    "a counter by any name": long(["left", "right"], n=STEP),
    "smooth down the columns": long(numbered("s", 21), SMOOTH),
    "a column for each signal": long(numbered("r", 30), SMOOTH, time=np.arange(400) / 50).iloc[:, 1:-1],
}


@pytest.mark.parametrize("form", LONG)
@pytest.mark.parametrize("reading", [ReadOptions(), ReadOptions(model_length=100)], ids=["to train", "to predict"])
def test_a_row_for_each_sample_is_refused(tmp_path, form, reading):
    path = tmp_path / "rows.csv"
    LONG[form].to_csv(path, index=False)
    with pytest.raises(InputError, match=r"a row for each sample.*numpy\.savez"):
        read_source(str(path), reading)


def test_ignoring_columns_or_having_no_header_does_not_hide_a_long_table(tmp_path):
    for text, ignore in (
        (LONG["values"].to_csv(index=False), ("dim_id",)),
        (LONG["values"].to_csv(index=False), ("dim_id", "reading_id")),
        (LONG["twelve leads"].to_csv(index=False), ("time",)),
        (LONG["twelve leads"].to_csv(index=False, header=False), ()),
        (long(LEADS, SMOOTH).iloc[:, 1:].to_csv(index=False, header=False), ()),
    ):
        with pytest.raises(InputError, match="a row for each sample"):
            load(tmp_path, text, ignore=ignore)


def test_whole_signals_are_read_though_they_have_times_counters_or_overlap(tmp_path):
    frame = FRAME.assign(time=np.arange(60) % 30 * 10, beat=np.arange(60) % 30, amplitude=X.max(axis=1))
    assert load(tmp_path, frame.to_csv()).fingerprint == CLEAN
    windows = np.lib.stride_tricks.sliding_window_view(SMOOTH[:, 0], 20)
    sliding = pd.DataFrame(windows).add_prefix("s").assign(label=np.arange(len(windows)) // 200)
    assert load(tmp_path, sliding.to_csv()).x.shape == (381, 20, 1)


MONTHS, DAYS, HOURS = (pd.date_range("2016-12-20", periods=24, freq=step) for step in ("MS", "D", "90min"))
DATED = [
    *(MONTHS.strftime(form) for form in ("%b-%y", "%B %Y", "%Y-%m", "%m/%Y", "%YM%m", "sales_%Y_%m", "%y-%b")),
    *(DAYS.strftime(form) for form in ("%Y-%m-%d", "%-m/%-d/%y", "%d.%m.%Y", "X%Y.%m.%d", "%a %d %b %Y", "%d-%b")),
    *(HOURS.strftime(form) for form in ("%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p", "%a %H:%M")),
    pd.date_range("2016-12-20 20:00", periods=24, freq="30min").strftime("%H:%M"),
    pd.period_range("2016Q3", periods=24, freq="Q").strftime("%YQ%q"),
    pd.period_range("2016Q3", periods=24, freq="Q").strftime("Q%q %Y"),
    pd.date_range("2016-11-01", periods=24, freq="W").strftime("%G-W%V"),
    MONTHS.strftime("%b %y").str.replace("Mar", "Mrz").str.replace("Dec", "Dez"),
    [f"{day}_{week}" for week in range(1, 5) for day in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat")],
]


@pytest.mark.parametrize("names", DATED, ids=lambda names: names[0])
def test_columns_named_by_dates_are_one_signal(tmp_path, names):
    assert load(tmp_path, pd.DataFrame(X, columns=names).assign(label=Y).to_csv()).fingerprint == CLEAN


@given(st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2050").date()), st.permutations(range(40)))
def test_dates_in_any_order_are_put_in_the_order_of_time(start, order):
    names = pd.date_range(start, periods=40).strftime("%d/%m/%Y")
    assert dated_runs({column: names[column] for column in order}) == {"date": list(range(40))}


def test_dated_channels_and_dates_of_unclear_order(tmp_path):
    frame = pd.DataFrame(np.c_[X, -X], columns=[*MONTHS.strftime("in %b-%y"), *MONTHS.strftime("out %b-%y")])
    dataset = load(tmp_path, frame.assign(label=Y).to_csv())
    assert dataset.channels == ("in", "out") and dataset.x.shape == (60, 24, 2)
    with pytest.raises(InputError, match="not in the order of time"):
        load(tmp_path, frame.assign(label=Y).sort_index(axis=1).to_csv())


def test_a_files_content_says_what_it_is(tmp_path):
    rows = "\n".join(",".join(map(str, row)) + f":{label}" for row, label in zip(X, Y, strict=True))
    ts = f"# Beats\n@problemName beats\n@classLabel true a b\n@data\n{rows}"
    FRAME.to_excel(tmp_path / "book.xlsx", engine="xlsxwriter")
    np.savez(tmp_path / "arrays.npz", x=X, y=Y)
    for content, name in (
        (ts, "rows.txt"),
        (ts.encode("utf-16"), "rows.csv"),
        (FRAME.to_parquet(), "rows.csv"),
        (FRAME.to_csv(sep="\t"), "rows.xls"),
        ((tmp_path / "book.xlsx").read_bytes(), "rows.csv"),
        ((tmp_path / "arrays.npz").read_bytes(), "rows"),
    ):
        assert load(tmp_path, content, name).fingerprint == CLEAN


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("@frequency daily\n@data\nT1:1,2\n", "rows.tsf", r"TSF.*\.ts or \.arff"),
        (b"\x80\x04", "rows.pkl", "pickles are not read"),
        (gzip.compress(b"1,2", mtime=0), "rows.csv", "unpack it"),
        ("[]", "rows.json", r"only \.ts"),
        ("Sample Rate,512 hertz\n\nUnit,µV\n\n" + "-74.750\n" * 99, "ecg.csv", "one signal in a column"),
        ("Messrate,512 Hertz\n\n" + '"-74,750"\n' * 99, "ecg.csv", "one signal in a column"),
        ("Messrate,512 Hertz\n\n" + "-74,750\n-3,25\n" * 99, "ecg.csv", "one signal in a column"),
    ],
    ids=lambda value: value[:12],
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, name, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content, name)


def test_a_matlab_file_of_rows_is_a_record_beside_a_header(tmp_path):
    path = tmp_path / "rows.mat"
    savemat(path, {"x": X})
    assert not holds_records(str(path))
    with pytest.raises(InputError, match=r"no labels.*\.hea"):
        load_dataset(str(path))
    path.with_suffix(".hea").touch()
    assert holds_records(str(path))
    with pytest.raises(InputError, match="raw record"):
        load_dataset(str(path))


@pytest.mark.slow
@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NUM!"])
@pytest.mark.parametrize("column", [0, 12, 24])
def test_an_error_cell_in_a_workbook_is_refused_as_it_is_in_csv(tmp_path, error, column):
    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([list(FRAME), *FRAME.itertuples(index=False)]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(8, column, "=1/0", None, error)
    frame = FRAME.astype(object)
    frame.iloc[7, column] = error
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for path in tmp_path.glob("rows.*"):
        with pytest.raises(InputError, match=f"row 9, column '{FRAME.columns[column]}': .*(error|missing)"):
            load_dataset(str(path))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("error", ["#DIV/0!", "#WERT!", "Err:502"])
def test_a_first_row_of_errors_is_no_title_or_comment(tmp_path, header, error):
    frame = FRAME.astype(object)
    frame.iloc[0, :24] = error
    with pytest.raises(InputError, match=f"row {1 + header}, .*'{error}' is a spreadsheet's error"):
        load(tmp_path, frame.to_csv(index=False, header=header))
