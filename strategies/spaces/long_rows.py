"""The portfolios for long rows. The first windows follow from the signals' length, channels and bandwidth."""

from math import log

from nas1d.strategies.spaces.modern import FEW_ROWS, MODERN, network_config
from nas1d.strategies.spaces.paper import PAPER
from nas1d.strategies.spaces.space import Config, DataSummary, SignalSummary
from nas1d.strategies.spaces.windows import WHOLE_ROW, WINDOW_LENGTHS

_RATE_MARGIN = 1.5  # the rate that is kept, over the rate that the bandwidth needs
_MIN_DOWNSAMPLED_LENGTH = 512  # of a usual row
# A first window holds about this many values. Many channels say enough in a short time, and one channel needs longer.
_WINDOW_VALUES = 3000
_MAX_SHORT_WINDOW = 512
_MIN_FINAL_POSITIONS = 12
_WIDTHS = (16, 24, 32, 48, 64, 96, 128, 192)
_SIZES = 3


def modern_portfolio(data: DataSummary) -> list[Config]:
    """Return windowed networks of several sizes, and also whole-row ones where the rows are few or aligned."""
    unchanged: Config = {"window/length": WHOLE_ROW, "training/optimizer": "adam"}
    whole = [config | unchanged for config in MODERN.portfolio(data)]
    if data.signals is None:
        return whole
    has_few_rows = data.rows < FEW_ROWS
    windowed = []
    for window in _first_windows(data.signals):
        for size in range(1 if has_few_rows else _SIZES):
            config = whole[0] | window | _windowed_network(int(window["window/length"]), size)
            if not has_few_rows and int(window["window/length"]) <= _MAX_SHORT_WINDOW:
                config["training/batch_size"] = 128
            windowed.append(config)
    return windowed + whole if has_few_rows or data.signals.is_aligned else windowed


def paper_portfolio(data: DataSummary) -> list[Config]:
    """Return the paper space's usual networks, with the first window."""
    window = _first_windows(data.signals)[0] if data.signals else {"window/length": WHOLE_ROW}
    return [config | window for config in PAPER.portfolio(data)]


def _first_windows(signals: SignalSummary) -> list[Config]:
    """Return the two windows that suit the signals best. A window is at most about half a row, so that crops differ."""
    factor = min(signals.oversampling / _RATE_MARGIN, signals.median_length / _MIN_DOWNSAMPLED_LENGTH)
    downsampling = max(1, int(factor))
    wanted = min(_WINDOW_VALUES / signals.channels, signals.median_length / downsampling / 2)
    shared: Config = {
        "window/downsampling": downsampling,
        "window/pool": "best",
        "augment/gain": 0.1,
        "augment/inversion": 0.0,
        "augment/channel_dropout": 0.05,
        "augment/wander": 0.0,
    }
    nearest = sorted(WINDOW_LENGTHS, key=lambda length: abs(log(length / wanted)))
    return [shared | {"window/length": length} for length in nearest[:2]]


def _windowed_network(length: int, size: int) -> Config:
    """Return a residual network that halves a window until few positions are left. Each `size` is wider."""
    positions = length // (2 if length <= _MAX_SHORT_WINDOW else 4)
    stages = (positions // _MIN_FINAL_POSITIONS).bit_length() - 1
    layers = []
    for later_stages in reversed(range(stages)):
        width = _WIDTHS[max(0, 4 + size - later_stages)]
        layers.append((width, 5, 2, 1, int(later_stages < 3)))
    return network_config("average", (positions, layers[0][0], 7), *layers) | {
        "dense/dropout": 0.0,
        "training/optimizer": "muon",
        "training/learning_rate": 0.02,
        "training/augmentation": "none",
    }
