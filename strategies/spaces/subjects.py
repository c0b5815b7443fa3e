"""The `modern` space for many rows from few subjects, where a network could learn the subjects and not the labels."""

from dataclasses import replace

from nas1d.strategies.spaces.modern import MODERN, network_config
from nas1d.strategies.spaces.space import Config, DataSummary, Parameter, Space

MAX_FEW_SUBJECTS = 100

_SUBJECT_WEIGHTS = Parameter(
    "training/subject_weights", ("balanced", "none", "root"), "head", lambda head: head != "ridge", default="none"
)


def _parameters() -> tuple[Parameter, ...]:
    parameters = [
        replace(parameter, values=(*parameter.values, "strong")) if parameter.kind == "augmentation" else parameter
        for parameter in MODERN.parameters
    ]
    return (*parameters, _SUBJECT_WEIGHTS)


def _portfolio(data: DataSummary) -> list[Config]:
    """Return small networks, each with and without the augmentation that hides a subject's gain and polarity."""
    shared = MODERN.portfolio(data)[0] | {
        "dense/units": 64,
        "training/class_weights": "none",
        "training/subject_weights": "root",
    }
    networks = (
        network_config("average", (40, 16, 15), (32, 5, 2, 1, 0), (32, 5, 2, 1, 0)),
        network_config("average", (80, 24, 9), (32, 5, 2, 1, 0), (48, 5, 2, 1, 0), (64, 5, 2, 1, 0)),
    )
    return [shared | network | {"training/augmentation": kind} for network in networks for kind in ("strong", "light")]


FEW_SUBJECTS = Space(_parameters(), MODERN.blueprint, _portfolio)
