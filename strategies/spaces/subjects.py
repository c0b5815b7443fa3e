"""The `modern` space for many rows from few subjects, where a network could learn the subjects and not the labels."""

from dataclasses import replace

from nas1d.strategies.spaces.modern import MODERN, is_trained, network_config
from nas1d.strategies.spaces.space import Config, DataSummary, Parameter, Space

MAX_FEW_SUBJECTS = 100

SUBJECT_PARAMETERS = (
    Parameter("input/channels", ("all", "second_half"), "head", is_trained, default="all"),
    Parameter("training/subject_weights", ("balanced", "none", "root"), "head", is_trained, default="none"),
)


def _parameters() -> tuple[Parameter, ...]:
    parameters = [
        replace(parameter, values=(*parameter.values, "strong")) if parameter.kind == "augmentation" else parameter
        for parameter in MODERN.parameters
    ]
    return (*parameters, *SUBJECT_PARAMETERS)


def _portfolio(data: DataSummary) -> list[Config]:
    """Return small networks that weigh rows by subject. For beats with context, some see little of whose they are."""
    shared: Config = MODERN.portfolio(data)[0] | {
        "input/channels": "all",
        "dense/units": 64,
        "training/augmentation": "light",
        "training/class_weights": "none",
        "training/subject_weights": "root",
    }
    small = shared | network_config("average", (40, 16, 15), (32, 5, 2, 1, 0), (32, 5, 2, 1, 0))
    large = shared | network_config("average", (80, 24, 9), (32, 5, 2, 1, 0), (48, 5, 2, 1, 0), (64, 5, 2, 1, 0))
    if not data.has_context:
        return [small, large, large | {"head": "flatten"}]
    # A person's own shape, gain and polarity are what a network would know them by.
    anonymous: Config = {"input/channels": "second_half", "training/augmentation": "strong"}
    return [small | anonymous, small, large | anonymous, large]


FEW_SUBJECTS = Space(_parameters(), MODERN.blueprint, _portfolio)
