"""Adds to any space the choices that long rows need: a window, its downsampling, its pooling and its augmentation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nas1d.strategies.spaces.blueprint import BEST_POOLING, FILTER_REACH, Augmentation, Blueprint, Shape, Windows
from nas1d.strategies.spaces.space import Config, DataSummary, Parameter, SignalSummary, Space, Value

LONG_ROW = 512  # samples; by default, data with no longer row is not cut into windows
_MAX_WHOLE_ROW = 4096
_MAX_PADDING = 1.25  # the longest row's length over the mean, for rows that are taken whole
WHOLE_ROW = 0
WINDOW_LENGTHS = (128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072)


def _windowed(name: str, values: tuple[Value, ...], bounds: tuple[float, float] = (0, 1)) -> Parameter:
    """Return a parameter that is active unless rows are taken whole."""
    return Parameter(name, values, "window/length", lambda length: length != WHOLE_ROW, bounds)


WINDOW_PARAMETERS = (
    Parameter("window/length", (WHOLE_ROW, *WINDOW_LENGTHS), bounds=(0, 10**6), default=WHOLE_ROW),
    _windowed("window/downsampling", (1, 2, 3, 4, 6, 8), bounds=(1, 256)),
    _windowed("window/pool", (BEST_POOLING, "both", "max", "mean")),
    _windowed("augment/gain", (0.0, 0.1, 0.2)),
    _windowed("augment/inversion", (0.0, 0.2, 0.5)),
    _windowed("augment/channel_dropout", (0.0, 0.05, 0.1, 0.2)),
    _windowed("augment/wander", (0.0, 0.1, 0.3), bounds=(0, 10)),
)


def needs_windows(shape: Shape, signals: SignalSummary | None) -> bool:
    """Return whether rows are cut into windows by default. Before the signals are measured, their length decides."""
    if shape.length <= LONG_ROW:
        return False
    if signals is None or not signals.is_aligned:
        return True
    return shape.length > min(_MAX_WHOLE_ROW, _MAX_PADDING * signals.mean_length)


def with_windows(space: Space, portfolio: Callable[[DataSummary], list[Config]]) -> Space:
    """Return the space for long rows. A configuration that names no window describes the same network as before."""
    return Space((*space.parameters, *WINDOW_PARAMETERS), partial(_blueprint, space), portfolio)


def has_windows(space: Space) -> bool:
    """Return whether a space can cut rows into windows."""
    return any(parameter.name == "window/pool" for parameter in space.parameters)


def _blueprint(space: Space, config: Config, shape: Shape) -> Blueprint:
    if config.get("window/length", WHOLE_ROW) == WHOLE_ROW:
        return space.blueprint(config, shape)
    windows = _windows(config, shape)
    blueprint = space.blueprint(config, replace(shape, length=windows.length))
    # Random kernels are fitted in one pass, and have their own downsampling.
    return space.blueprint(config, shape) if blueprint.has_random_kernels else replace(blueprint, windows=windows)


def _windows(config: Config, shape: Shape) -> Windows:
    """Return the configuration's windows, shortened if need be so that the longest row holds one."""
    downsampling = max(1, min(int(config["window/downsampling"]), shape.length // (2 * FILTER_REACH)))
    max_length = shape.length if downsampling == 1 else shape.length // downsampling - FILTER_REACH + 1
    augmentation = Augmentation(
        gain=float(config["augment/gain"]),
        inversion=float(config["augment/inversion"]),
        channel_dropout=float(config["augment/channel_dropout"]) if shape.channels > 1 else 0.0,
        wander=float(config["augment/wander"]),
    )
    length = min(int(config["window/length"]), max_length)
    return Windows(length, downsampling, pooling=str(config["window/pool"]), augmentation=augmentation)
