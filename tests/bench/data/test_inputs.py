"""The inputs: their lengths, the rows taken from them, and the files that hold them."""

import errno
import pickle
import resource
import zipfile

import numpy as np
import psutil
import pytest

from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.loading import load_dataset
from nas1d.strategies.core.errors import InputError

X = np.random.default_rng(0).standard_normal((40, 50, 2), np.float32)
Y = np.arange(40) % 2


def test_true_lengths_follow_their_rows():
    x = X.copy()
    x[3, 20:], x[5, 45:, 1], x[7, 10] = np.nan, np.nan, np.nan
    dataset = make_dataset("padded", x, Y)
    assert dataset.shortest == 20
    assert dataset.inputs.take(np.array([7, 5, 3])).lengths.tolist() == [50, 50, 20]
    assert make_dataset("whole", X, Y).shortest is None


def test_moving_to_disk_keeps_the_values_and_names_no_file(tmp_path):
    inputs = Inputs(X.copy())
    inputs.move_to_file(tmp_path)
    assert not list(tmp_path.iterdir())
    assert not inputs.signals.flags.owndata
    np.testing.assert_array_equal(inputs.batch(np.array([9, 2])), X[[9, 2]])
    np.testing.assert_array_equal(inputs.signals, X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(inputs)).signals, X)


def test_the_same_rows_share_a_file_until_nothing_holds_it(tmp_path):
    inputs = Inputs(X.copy())
    inputs.move_to_file(tmp_path)
    descriptors = psutil.Process().num_fds()
    first, second, other = (inputs.take(np.arange(start, 30)) for start in (0, 0, 1))
    np.testing.assert_array_equal(other.signals, X[1:30])
    assert np.shares_memory(first.signals, second.signals)
    assert not np.shares_memory(first.signals, other.signals)
    del first, second, other
    assert psutil.Process().num_fds() <= descriptors


def test_a_disk_that_takes_no_more_is_named_with_the_size_needed(tmp_path):
    inputs, limits = Inputs(X), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=rf"signals \(1 MB\) cannot be written in {tmp_path}") as caught:
            inputs.move_to_file(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert np.shares_memory(inputs.samples, X)


@pytest.mark.parametrize("order", ["C", "F"])
def test_float64_signals_are_read_as_their_float32_values(tmp_path, order):
    x = np.random.default_rng(0).standard_normal((40, 7001)).copy(order)
    np.savez(tmp_path / "a.npz", x=x, y=Y)
    np.testing.assert_array_equal(load_dataset(str(tmp_path / "a.npz")).x[:, :, 0], x.astype(np.float32))


def test_float64_signals_that_are_cut_short_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float64))
    np.savez(tmp_path / "a.npz", y=Y)
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("x.npy", (tmp_path / "x.npy").read_bytes()[:-8])
    with pytest.raises(InputError, match="not a whole"):
        load_dataset(str(tmp_path / "a.npz"))
