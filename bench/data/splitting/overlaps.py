"""Finds rows that share samples, as overlapping windows of one recording do, in any order and in linear time.

Each row looks for some of its own runs of a few samples, its anchors, among all the rows' runs, by their hashes.
Two rows that have an anchor in common are then compared over all that they would share.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from nas1d.bench.data.arrays import Floats, Indices, Mask, in_pieces
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.splitting.chains import Chains, lay_out

Codes = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Encoder = Callable[[Floats], Codes]

_MAX_RUN, _MIN_RUN = 16, 4  # samples; powers of 2
_MIN_CHANGES = 3  # of the code, within an anchor
_MULTIPLIER = 0x9E3779B97F4A7C15
_MAX_FILTER_BITS, _SLOTS_EACH = 24, 16
_VALUES_SAMPLED = 2**18
_SAMPLES_AT_ONCE = 2**17
_END = 128  # samples at either end of a row, where its anchors are looked for first
_SLOPE_LEVELS = 32
_TOLERANCE = 0.005  # of a typical step, for rounding
_MIN_AGREEING_SHARE = 0.85  # of the shared steps; gaps were filled in each row by itself
_STEPS_TRIED, _MIN_TRIED_SHARE = 256, 0.4  # so far below that share that no true link fails by chance
_MAX_CHANCE_LINKS = 0.1  # expected among all pairs of rows
_MIN_CHANCE = 0.025  # that two unrelated steps agree, since neighbouring steps are alike
_RECURRENCE_TERMS = 7  # enough for three tones


def find_chains(x: Floats | Signals) -> Chains:
    """Find the rows that share samples, even if each was then given a level and a gain of its own."""
    signals = Signals.of(x)
    count = len(signals)
    if signals.longest < _MIN_RUN + 2:
        return Chains(np.arange(count), np.zeros(count, np.int64), signals.longest)
    run = next((size for size in (_MAX_RUN, _MAX_RUN // 2) if 3 * size <= np.median(signals.lengths)), _MIN_RUN)
    channel, chance = _most_varied_channel(signals)
    signal = signals.with_channels(slice(channel, channel + 1))
    candidates = [_candidate_links(signal, encode, run) for encode in (_exact_codes, _slope_codes)]
    links = np.unique(np.concatenate(candidates), axis=0)
    links = links[np.concatenate([_may_hold(signal, piece) for piece in in_pieces(links, _STEPS_TRIED)])]
    links = links[_verify_links(signal, links, chance)]
    # A long record that is linked to nothing must not make all the others seem to reach as far.
    return lay_out(links, count, int(signals.lengths[links[:, :2]].max(initial=1)))


def _most_varied_channel(signals: Signals) -> tuple[int, float]:
    """Return the channel whose steps are least often alike, and the chance that two of them agree."""
    rows = np.arange(0, len(signals), 1 + signals.samples.size // _VALUES_SAMPLED)
    blocks = (np.diff(block[:, :_VALUES_SAMPLED], axis=1) for _, block in signals.blocks(rows))
    steps = np.concatenate([block.reshape(-1, signals.channels) for block in blocks]).T
    counts = [np.unique(values[values != 0], return_counts=True)[1] for values in steps]
    chances = [np.square(values / values.sum()).sum() if len(values) else 1.0 for values in counts]
    return int(np.argmin(chances)), max(float(min(chances)), _MIN_CHANCE)


def _exact_codes(signal: Floats) -> Codes:
    """Code each sample by its bits. Adding 0 makes -0.0 and 0.0 alike."""
    return (signal + np.float32(0)).view(np.uint32)


def _slope_codes(signal: Floats) -> Codes:
    """Code each step's size beside the next one's, which neither a level nor a gain changes."""
    steps = np.diff(signal)
    sizes = np.abs(steps)
    shares = steps[..., :-1] / np.maximum(sizes[..., :-1] + sizes[..., 1:], np.finfo(np.float32).tiny)
    # A converter's steps stand in whole ratios. An irrational offset keeps those off the edges of the levels.
    return np.asarray((shares + 1) * _SLOPE_LEVELS + np.float32(np.sqrt(0.17))).astype(np.uint32)


def _run_hashes(runs: Codes) -> Hashes:
    """Hash each run of codes, which is the last axis."""
    powers = [pow(_MULTIPLIER, power, 2**64) for power in range(runs.shape[-1], 0, -1)]
    return np.asarray(runs.astype(np.uint64) @ np.array(powers, np.uint64))


def _anchor_starts(codes: Codes, run: int) -> tuple[Indices, Mask]:
    """Return where each row's anchors start, or -1: two near its start and two near its end, in runs that vary.

    Also return which rows have a run that varies as much as is wanted.
    """
    changes = np.cumsum(codes[:, 1:] != codes[:, :-1], axis=1, dtype=np.int32)
    changes = np.pad(changes, ((0, 0), (1, 0)))
    changes = changes[:, run - 1 :] - changes[:, : 1 - run]
    # A row that holds each value for a while offers the best that it has.
    most = changes.max(axis=1)
    is_varied = changes >= np.maximum(_MIN_CHANGES, np.minimum(run // 2, most))[:, None]
    last, starts = is_varied.shape[1] - 1, np.empty((len(codes), 4), np.int64)
    for column, skipped in enumerate((0, min(run, last))):
        forwards, backwards = is_varied[:, skipped:], is_varied[:, ::-1][:, skipped:]
        starts[:, column] = np.where(forwards.any(axis=1), skipped + forwards.argmax(axis=1), -1)
        starts[:, 2 + column] = np.where(backwards.any(axis=1), last - skipped - backwards.argmax(axis=1), -1)
    return starts, most >= run // 2


def _anchors(signal: Signals, encode: Encoder, run: int, span: int) -> Indices:
    """Return where the anchors start among all the samples. A run of codes covers `span` samples."""
    starts, is_open = np.full((len(signal), 4), -1), signal.lengths >= span
    # Most long rows have all their anchors near their ends, and need not be read any further.
    for rows in in_pieces(np.flatnonzero(signal.lengths > 2 * _END), 2 * _END):
        firsts, left_out = signal.starts[rows, None], signal.lengths[rows, None] - 2 * _END
        ends = np.concatenate([firsts + np.arange(_END), firsts + left_out + np.arange(_END, 2 * _END)], axis=1)
        found, varies = _anchor_starts(encode(signal.samples[ends, 0]), run)
        in_start, in_end = (found[:, :2] >= 0) & (found[:, :2] + span <= _END), found[:, 2:] >= _END
        is_open[rows] = ~(varies & in_start.all(axis=1) & in_end.all(axis=1))
        starts[rows] = found + left_out * [0, 0, 1, 1]
    rows = np.flatnonzero(is_open)
    for places, block in signal.blocks(rows):
        starts[rows[places]] = _anchor_starts(encode(block[:, :, 0]), run)[0]
    return np.unique((signal.starts[:, None] + starts)[starts >= 0])


def _runs_like_anchors(
    samples: Floats, anchors: Indices, encode: Encoder, run: int, span: int
) -> Iterator[tuple[Indices, Hashes]]:
    """Yield the starts and hashes of all runs that have an anchor's codes, and of a few others, a piece at a time.

    Cut into blocks of half a run, the codes have a whole block within every run. So only blocks are looked up at first.
    """
    half = run // 2
    runs_wanted, blocks_wanted = _Filter(len(anchors)), _Filter(len(anchors) * half)
    for piece in in_pieces(anchors, span):
        words = _words(encode(samples[piece[:, None] + np.arange(span)]).ravel(), half)
        starts = run * np.arange(len(piece))
        runs_wanted.add(_two_words(words, starts, half), 1)
        for offset in range(half):
            blocks_wanted.add(words[starts + offset], 1 << offset)
    for first in range(0, len(samples) - span + 1, _SAMPLES_AT_ONCE):
        codes = encode(samples[first : first + _SAMPLES_AT_ONCE + span - 1])
        words = _words(codes, half)
        bits = blocks_wanted.flags(words[::half])  # one for each place that the block has in some anchor
        blocks = np.flatnonzero(bits != 0)
        hits = np.flatnonzero(np.unpackbits(bits[blocks], bitorder="little").view(bool))
        starts = blocks[hits >> 3] * half - (hits & 7)
        starts = starts[(starts >= 0) & (starts + run <= len(codes))]
        starts = starts[runs_wanted.flags(_two_words(words, starts, half)) != 0]
        yield first + starts, _run_hashes(np.lib.stride_tricks.sliding_window_view(codes, run)[starts])


class _Filter:
    """Remembers eight flags for each of some numbers. Another number rarely seems to have one."""

    def __init__(self, count: int) -> None:
        bits = min(_MAX_FILTER_BITS, (count * _SLOTS_EACH).bit_length())
        self._slots, self._shift = np.zeros(2**bits, np.uint8), np.uint64(64 - bits)

    def add(self, numbers: Hashes, flag: int) -> None:
        self._slots[self._places(numbers)] |= flag

    def flags(self, numbers: Hashes) -> NDArray[np.uint8]:
        return self._slots.take(self._places(numbers))

    def _places(self, numbers: Hashes) -> Indices:
        return (numbers * np.uint64(_MULTIPLIER) >> self._shift).view(np.int64)


def _words(codes: Codes, size: int) -> Hashes:
    """Shorten each code to a byte, and return the `size` bytes from each on as one number, without copying them."""
    short = (codes * np.uint32(_MULTIPLIER >> 32) >> np.uint32(24)).astype(np.uint8)
    return np.ndarray(len(short) - size + 1, f"u{size}", short, strides=(1,))


def _two_words(words: Hashes, starts: Indices, size: int) -> Hashes:
    return np.asarray(words[starts] * np.uint64(_MULTIPLIER) ^ words[starts + size])


def _candidate_links(signal: Signals, encode: Encoder, run: int) -> Indices:
    """Return pairs of rows with an anchor in common, each with how much later the second would start."""
    span = 2 * run - len(encode(np.zeros(run, np.float32)))
    anchors = _anchors(signal, encode, run, span)
    if not len(anchors):
        return np.empty((0, 3), np.int64)
    # With a stride of 1 every run is found, so each is kept small: a key is a hash with the start in its last bits.
    start_bits, matches = np.uint64(2 ** signal.longest.bit_length() - 1), []
    for positions, hashes in _runs_like_anchors(signal.samples[:, 0], anchors, encode, run, span):
        rows = signal.starts.searchsorted(positions, "right") - 1
        starts = positions - signal.starts[rows]
        keys = hashes & ~start_bits | starts.astype(np.uint64)
        anchored = anchors.take(anchors.searchsorted(positions), mode="clip") == positions
        in_row = starts + span <= signal.lengths[rows]
        matches.append((keys[in_row], rows[in_row].astype(np.int32), anchored[in_row]))
    keys, rows, anchored = map(np.concatenate, zip(*matches, strict=True))
    del matches
    # In this order an anchor stands between the two rows that start nearest to its own, which is enough for a chain.
    order = np.argsort(keys)
    anchored = anchored[order]
    pairs = np.flatnonzero(anchored[1:] | anchored[:-1])
    later, earlier = order[pairs], order[pairs + 1]
    links = np.stack([rows[earlier], rows[later], (keys[earlier] - keys[later]).astype(np.int64)], axis=1)
    is_same_run = (keys[earlier] ^ keys[later]) <= start_bits
    return np.asarray(links[is_same_run & (rows[earlier] != rows[later])])


def _may_hold(signal: Signals, links: Indices) -> Mask:
    """Return which links are worth verifying: all but those of long rows that plainly differ at a sample of steps."""
    firsts = signal.starts[links[:, 0]] + links[:, 2], signal.starts[links[:, 1]]
    shared_steps = np.minimum(signal.lengths[links[:, 0]] - links[:, 2], signal.lengths[links[:, 1]]) - 1
    long = np.flatnonzero(shared_steps > 2 * _STEPS_TRIED)
    tried, samples = np.arange(_STEPS_TRIED) * shared_steps[long, None] // _STEPS_TRIED, signal.samples[:, 0]
    places = [first[long, None] + tried for first in firsts]
    earlier, later = (samples[place + 1].astype(np.float64) - samples[place] for place in places)
    compared = ((earlier != 0) & (later != 0)).sum(axis=1)
    may_hold = np.ones(len(links), bool)
    may_hold[long] = (compared < _STEPS_TRIED // 4) | (_agreeing_steps(earlier, later) >= _MIN_TRIED_SHARE * compared)
    return may_hold


def _verify_links(signal: Signals, links: Indices, chance: float) -> Mask:
    """Return which links hold, comparing each later row with the stretch of the earlier one that it would cover."""
    earlier_rows, true_steps = np.unique(links[:, 0]), np.zeros(len(signal), np.int64)
    for places, block in signal.blocks(earlier_rows):
        true_steps[earlier_rows[places]] = _true_steps(np.diff(block[:, :, 0].astype(np.float64)))
    holds = np.zeros(len(links), bool)
    for places, block in signal.blocks(links[:, 1]):
        rows, shifts, positions = links[places, :1], links[places, 2:], np.arange(block.shape[1])
        covered = signal.starts[rows] + np.minimum(shifts + positions, signal.lengths[rows] - 1)
        earlier, later = (np.diff(x[:, :, 0].astype(np.float64)) for x in (signal.samples[covered], block))
        shared = positions[:-1] < np.minimum(true_steps[rows] - shifts, _true_steps(later)[:, None])
        holds[places] = _agree(earlier * shared, later * shared, chance, len(signal)) & ~_follows_a_recurrence(later)
    return holds


def _agree(earlier: NDArray[np.float64], later: NDArray[np.float64], chance: float, count: int) -> Mask:
    """Return for which pairs most of the steps agree, and more than by chance among `count` rows."""
    agreeing, total = _agreeing_steps(earlier, later), ((earlier != 0) | (later != 0)).sum(axis=1)
    # One agreement comes free with the gain.
    by_chance = bdtrc(np.maximum(agreeing - 2, 0), np.maximum(total - 1, 1), chance) * count**2
    return np.asarray((agreeing > 1) & (agreeing >= _MIN_AGREEING_SHARE * total) & (by_chance <= _MAX_CHANCE_LINKS))


def _agreeing_steps(earlier: NDArray[np.float64], later: NDArray[np.float64]) -> Indices:
    """Count, for each pair, the steps at which both rows move, and by the same amount but for a gain."""
    both_move = (earlier != 0) & (later != 0)
    gain = _medians(later / np.where(both_move, earlier, 1), both_move)
    is_close = np.abs(later - gain * earlier) <= _TOLERANCE * _medians(np.abs(later), both_move)
    return np.asarray((both_move & is_close).sum(axis=1))


def _medians(values: NDArray[np.float64], counted: Mask) -> NDArray[np.float64]:
    """Return a column with the median of each row's counted values, or 0 if it has none."""
    ordered, counts = np.sort(np.where(counted, values, np.inf)), counted.sum(axis=1, keepdims=True)
    return np.where(counts > 0, np.take_along_axis(ordered, counts // 2, axis=1), 0)


def _true_steps(steps: NDArray[np.float64]) -> Indices:
    """Count each row's steps before its padding, which is flat but for the step down to it."""
    flat = (steps[:, ::-1] != 0).argmax(axis=1)
    return np.asarray(steps.shape[1] - np.where(flat > 0, flat + 1, 0))


def _follows_a_recurrence(steps: NDArray[np.float64]) -> Mask:
    """Return which rows are a few noiseless tones or decays. Simulated rows of that kind match others by chance."""
    # Samples far apart are taken, since any smooth signal follows from the samples just before.
    terms = min(_RECURRENCE_TERMS, steps.shape[1] // 2)
    spacing = max(1, steps.shape[1] // (2 * terms))
    lagged = np.lib.stride_tricks.sliding_window_view(steps, (terms - 1) * spacing + 1, axis=1)[:, :, ::spacing]
    energies = np.linalg.eigvalsh(lagged.transpose(0, 2, 1) @ lagged)
    return np.asarray(energies[:, 0] <= 1e-11 * energies[:, -1])
