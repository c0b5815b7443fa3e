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
_MAX_WINDOW_SHARE = 0.4  # of a usual row, so that its crops differ
_MAX_SHORT_WINDOW = 512
_MAX_PADDING = 3  # the longest row's length over the mean, for whole rows to be worth trying
_VERY_MANY_ROWS = 10_000
_WIDTHS = (24, 32, 48, 64, 96, 128, 192)
_SIZES = 4


def modern_portfolio(data: DataSummary) -> list[Config]:
    """Return windowed networks of several sizes, and also whole-row ones where the rows are few or aligned."""
    unchanged: Config = {"window/length": WHOLE_ROW, "training/optimizer": "adam"}
    whole = [config | unchanged for config in MODERN.portfolio(data)]
    if data.signals is None:
        return whole
    signals, has_few_rows = data.signals, data.rows < FEW_ROWS
    windowed = [
        whole[0] | window | _layers(window, size) | _training(window, size, data.rows, signals.channels)
        for window in _first_windows(signals)
        for size in range(1 if has_few_rows else _SIZES)
    ]
    is_padding_cheap = signals.longest <= _MAX_PADDING * signals.mean_length
    return windowed + whole if is_padding_cheap and (has_few_rows or signals.is_aligned) else windowed


def paper_portfolio(data: DataSummary) -> list[Config]:
    """Return the paper space's usual networks, with the first window."""
    window = _first_windows(data.signals)[0] if data.signals else {"window/length": WHOLE_ROW}
    return [config | window for config in PAPER.portfolio(data)]


def _first_windows(signals: SignalSummary) -> list[Config]:
    """Return the two windows that suit the signals best."""
    factor = min(signals.oversampling / _RATE_MARGIN, signals.median_length / _MIN_DOWNSAMPLED_LENGTH)
    downsampling = max(1, int(factor))
    wanted = min(_WINDOW_VALUES / signals.channels, _MAX_WINDOW_SHARE * signals.median_length / downsampling)
    shared: Config = {
        "window/downsampling": downsampling,
        "window/pool": "best",
        "augment/gain": 0.0,
        "augment/inversion": 0.0,
        "augment/channel_dropout": 0.0,
        "augment/wander": 0.0,
    }
    nearest = sorted(WINDOW_LENGTHS, key=lambda length: abs(log(length / wanted)))
    return [shared | {"window/length": length} for length in nearest[:2]]


def _layers(window: Config, size: int) -> Config:
    """Return a residual network that halves a window until few positions are left. Each `size` is wider."""
    length = int(window["window/length"])
    stem_stride, stages = (2, 3) if length <= _MAX_SHORT_WINDOW else (4, 4)
    layers = []
    for later_stages in reversed(range(stages)):
        residuals = int(later_stages < 3)
        layers.append((_WIDTHS[3 + size - later_stages], 5, 2, 1, residuals))
    return network_config("average", (length // stem_stride, layers[0][0], 7), *layers)


def _training(window: Config, size: int, rows: int, channels: int) -> Config:
    """Return how to train a windowed network. The smallest cannot overfit very many rows, and gets no augmentation."""
    has_large_batches = rows >= FEW_ROWS and int(window["window/length"]) <= _MAX_SHORT_WINDOW
    config: Config = {
        "dense/dropout": 0.0,
        "training/optimizer": "muon",
        "training/learning_rate": 0.01 if size else 0.02,
        "training/augmentation": "none",
        **({"training/batch_size": 128} if has_large_batches else {}),
    }
    if rows < FEW_ROWS:
        # The folds of a cross-validation must pool alike, since they calibrate one model.
        config["window/pool"] = "both"
    if size == 0 and rows >= _VERY_MANY_ROWS:
        return config
    if channels == 1:
        # One channel has no others to show its gain or its polarity, so recordings differ most in those.
        return config | {"augment/gain": 0.2, "augment/inversion": 0.2}
    return config | {"augment/gain": 0.1, "augment/channel_dropout": 0.05}
