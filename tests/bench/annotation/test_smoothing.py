"""The choice of labels over time, against every possible choice."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nas1d.bench.annotation.framing import row_starts
from nas1d.bench.annotation.smoothing import CHANGE_COST, MAX_LOG_ODDS, smooth_labels

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 6))
def test_no_other_sequence_has_more_evidence(seed, rows):
    rng = np.random.default_rng(seed)
    probabilities, weights = rng.dirichlet([0.3] * 3, rows) + 1e-6, rng.uniform(0.1, 0.5, rows)
    logs = np.log(probabilities / probabilities.max(axis=1, keepdims=True)).clip(-MAX_LOG_ODDS) * weights[:, None]

    def total(labels):
        return logs[np.arange(rows), list(labels)].sum() - CHANGE_COST * np.count_nonzero(np.diff(labels))

    chosen = smooth_labels(probabilities, weights, None, multi_hot=False)
    assert (chosen.sum(axis=1) == 1).all()
    assert total(chosen.argmax(axis=1)) > max(map(total, product(range(3), repeat=rows))) - 1e-9


@given(seeds, st.booleans())
def test_one_window_never_makes_an_episode_however_sure_it_is(seed, multi_hot):
    rng = np.random.default_rng(seed)
    probabilities = np.eye(2)[rng.integers(2, size=40)]
    chosen = smooth_labels(probabilities, np.ones(40), None, multi_hot)
    assert np.diff(np.flatnonzero(np.diff(chosen[:, 0]))).min(initial=2) >= 2


def test_two_sure_windows_do_and_a_steady_answer_is_the_models_own():
    probabilities = np.eye(2)[[0, 0, 0, 1, 1, 0, 0, 0]]
    assert (smooth_labels(probabilities, np.full(8, 0.5), None, False) == probabilities).all()
    steady, weights = np.tile([0.7, 0.3], (5, 1)), np.full(5, 0.5)
    assert smooth_labels(steady, weights, [0.8, 0.2], False).tolist() == [[False, True]] * 5
    assert smooth_labels(steady, weights, [0.6, 0.2], True).tolist() == [[True, True]] * 5
    assert smooth_labels(steady, weights, [0.8, 0.4], True).tolist() == [[False, False]] * 5


@given(st.integers(1, 300), st.integers(2, 50), st.integers(0, 100))
def test_rows_cover_a_run_from_end_to_end_on_the_recordings_grid(samples, length, offset):
    hop = length // 2
    starts = row_starts(samples, length, hop, offset)
    assert (starts[0], starts[-1]) == (0, max(0, samples - length))
    assert np.diff(starts).max(initial=1) <= hop
    assert not ((starts[1:-1] + offset) % hop).any()
