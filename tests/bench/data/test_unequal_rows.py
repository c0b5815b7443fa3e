"""Rows of unequal length keep their true lengths, in every form that they come in."""

import hashlib
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas1d.bench.data.arrays import digest
from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.loading import load_dataset, load_datasets
from nas1d.bench.data.search_rows import SearchRows
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.splitting.overlaps import find_chains
from nas1d.bench.data.splitting.splits import make_split
from nas1d.bench.data.wild_cells import SIGNAL_MARGIN, wild_cells
from nas1d.bench.inference.overlap import find_overlap, save_training_digests
from nas1d.bench.inference.usual_rows import FOR_MOST_ROWS, Measures, UsualRows
from nas1d.strategies.core.errors import InputError
from nas1d.tui.console.inspection import inspection_text

Y = np.arange(30) % 2


def unequal_rows(seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((length, 2), np.float32) for length in rng.integers(20, 60, len(Y))]


def padded(rows, **how):
    longest = max(map(len, rows))
    return np.stack([np.pad(row, ((0, longest - len(row)), (0, 0)), **how) for row in rows])


def save(folder, form, rows, y, name="a"):
    """Save the rows in one of the forms that hold unequal rows, and return the file."""
    path = folder / f"{name}.{form.split()[0]}"
    channels = [[row[:, channel].tolist() for row in rows] for channel in range(rows[0].shape[1])]
    if form == "npz":
        np.savez(path, x=np.concatenate(rows), lengths=list(map(len, rows)), y=y)
    elif form == "npz with NaN":
        np.savez(path, x=padded(rows, constant_values=np.nan), y=y)
    elif form == "parquet":
        pl.DataFrame({"label": y} | dict(zip("ab", channels, strict=False))).write_parquet(path)
    else:
        lines = [
            ":".join([*(",".join(map(str, samples)) for samples in row), str(label)])
            for label, *row in zip(y, *channels, strict=True)
        ]
        path.write_text("@classLabel true 0 1\n@data\n" + "\n".join(lines))
    return str(path)


@pytest.mark.parametrize("form", ["npz", "npz with NaN", "parquet", "ts"])
def test_every_form_gives_the_true_samples_and_the_hashes_of_padded_rows(tmp_path, form):
    rows = unequal_rows()
    rows[3][4:7, 0] = [1, 2, 3]
    with_gap = [row.copy() for row in rows]
    with_gap[3][5, 0] = np.nan
    dataset = load_dataset(save(tmp_path, form, with_gap, Y))
    np.testing.assert_array_equal(dataset.inputs.samples, np.concatenate(rows))
    assert dataset.inputs.lengths.tolist() == list(map(len, rows))
    whole = padded(rows, mode="edge")
    np.testing.assert_array_equal(dataset.inputs.batch(np.array([7, 2])), whole[[7, 2]])
    # This is how releases that padded every row computed them.
    columns = repr(list(map(str, Y))) + 3 * "None"
    expected = hashlib.sha256(repr(whole.shape).encode() + whole.tobytes() + columns.encode())
    assert dataset.fingerprint == expected.hexdigest()
    assert dataset.inputs.digests.tolist() == [digest(row.tobytes()) for row in whole]


def test_a_pair_of_files_keeps_its_lengths(tmp_path):
    rows = unequal_rows()
    save(tmp_path, "ts", rows[:20], Y[:20], "a_TRAIN")
    save(tmp_path, "ts", rows[20:], Y[20:], "a_TEST")
    np.testing.assert_array_equal(load_dataset(str(tmp_path)).inputs.samples, np.concatenate(rows))


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([10] * 29 + [9], "add up to 299"), ([0, 20] + [10] * 28, "from 1"), ([9.5, 10.5] + [10] * 28, "whole numbers")],
)
def test_lengths_that_do_not_fit_are_refused(tmp_path, lengths, message):
    np.savez(tmp_path / "a.npz", x=np.arange(300), lengths=lengths, y=Y)
    with pytest.raises(InputError, match=message):
        load_dataset(str(tmp_path / "a.npz"))


def test_lengths_beside_whole_rows_are_not_used(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(300).reshape(30, 10), lengths=np.full(30, 7), y=Y)
    dataset = load_dataset(str(tmp_path / "a.npz"))
    assert (dataset.shape.length, dataset.notes) == (10, ("Not used: 'lengths'.",))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([np.ones((5, 2)), np.ones((7, 3))], "same channels"),
        ([np.ones(5), np.ones(0)], "row 1 of x"),
        ([[1, 2], ["a", "b", "c"]], "real numbers"),
        ([[[1, 2], [3]], [[1, 2]]], "differ in length"),
    ],
)
def test_a_list_of_rows_that_do_not_go_together_is_refused(x, message):
    with pytest.raises(InputError, match=message):
        Signals.of_any(x)


@given(seed=st.integers(0, 1000))
def test_scaling_and_wild_cells_come_from_the_true_samples(seed):
    rows = unequal_rows(seed)
    chosen = np.random.default_rng(seed).permutation(len(rows))[:20]
    taken = Inputs(Signals.of_any(rows)).take(chosen)
    assert taken.longest == max(map(len, rows))
    scaled = taken.fit_scaling(np.arange(15)).apply(np.concatenate([rows[row] for row in chosen[:15]]))
    np.testing.assert_allclose([scaled.mean(axis=0), scaled.std(axis=0)], [[0, 0], [1, 1]], atol=1e-5)
    rows[4][-1, 1] = 9999
    assert wild_cells(Signals.of_any(rows), SIGNAL_MARGIN).tolist() == [[4, len(rows[4]) - 1, 1]]


@given(seed=st.integers(0, 1000), length=st.sampled_from([80, 1500]), rescaled=st.booleans())
def test_unequal_windows_are_laid_out_in_time(seed, length, rescaled):
    rng = np.random.default_rng(seed)
    recording, starts = rng.normal(size=12 * length), np.arange(20) * length // 2
    rows = [recording[start : start + rng.integers(length, 2 * length)] for start in starts]
    rows = [row * rng.uniform(1, 2) + rng.normal() if rescaled else row for row in rows]
    chains = find_chains(Signals.of_any([*rows, rng.normal(size=20 * length)]))
    assert (chains.starts[:20] - chains.starts[0]).tolist() == starts.tolist()
    assert np.flatnonzero(chains.touching(np.arange(21) == 0)).max() < 5


@pytest.mark.slow
def test_one_very_long_row_costs_only_its_samples(tmp_path):
    rng = np.random.default_rng(0)
    rows = [rng.standard_normal((length, 1), np.float32) for length in [10**6] + [50] * 4999]  # 20 GB if padded
    source = save(tmp_path, "npz", rows, np.arange(len(rows)) % 2)
    tracemalloc.start()
    try:
        [dataset] = load_datasets([source])
        split = make_split(dataset, "row", 0)
        assert "from 50 to 1,000,000" in "".join(inspection_text(dataset, split, "row"))
        searched = SearchRows.of(dataset, split).inputs
        searched.fit_scaling(np.arange(len(searched)))
        UsualRows.of(searched, dataset.strata[split.searched_rows], any_length=True)
        save_training_digests(tmp_path, tmp_path, dataset, split.searched_rows)
        seen = find_overlap(tmp_path, Inputs(Signals.of_any(rows[1:100])), None, None).rows
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert (seen == (split.folds[1:100] >= 0)).all()


def test_a_sample_of_many_rows_keeps_a_rare_class_usual(monkeypatch):
    monkeypatch.setattr("nas1d.bench.inference.usual_rows._MAX_VALUES_MEASURED", 1000)
    x, y = np.random.default_rng(0).normal(size=(3000, 20)), np.zeros(3000, int)
    x[[1, 1502, 2003]] += 30
    y[[1, 1502, 2003]] = 1
    dataset = make_dataset("rare", x, y)
    assert UsualRows.of(dataset.inputs, dataset.strata).levels[0][1] > 30


@pytest.mark.parametrize(("offset", "is_doubted"), [(0.0, False), (0.05, False), (0.3, True), (-0.3, True)])
def test_a_windowed_model_doubts_an_offset_of_a_part_of_the_span(offset, is_doubted):
    x = np.random.default_rng(0).normal(0, 0.01, (40, 1000, 1)).astype(np.float32)
    x[:, ::100] += 1
    usual, rows = UsualRows.of(Inputs(x), np.zeros(40, int), any_length=True), np.arange(40)
    measures = Measures.of(Inputs(x + np.float32(offset)), rows, np.full(40, 1000), 1000)
    assert {"another level" in doubt for doubt in usual.reasons(measures, ["I"], FOR_MOST_ROWS)} == {is_doubted}
