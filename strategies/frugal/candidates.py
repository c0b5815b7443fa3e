"""The networks that `frugal` considers, and where they come from."""

import random
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nas1d.strategies.core.context import Context
from nas1d.strategies.spaces.blueprint import Blueprint
from nas1d.strategies.spaces.space import Config, DataSummary

Outputs = NDArray[np.float32]


@dataclass(eq=False)
class Candidate:
    """Holds a network that the strategy considers, and how far it has come with it."""

    config: Config
    blueprint: Blueprint
    known: bool = False  # from the portfolio
    asked: int = 0
    failed: bool = False
    outputs: dict[int | None, Outputs] = field(default_factory=dict)  # on each fold's validation rows
    trial: int | None = None  # the latest to leave a model
    epochs: int = 0  # that it has reached


def portfolio(context: Context, rng: random.Random) -> list[Candidate]:
    """Return the space's known good networks, moved to the nearest values that the study's choices leave."""
    configs: dict[Blueprint, Config] = {}
    for wanted in context.space.portfolio(
        DataSummary(context.searched_rows, context.metric, context.signals, context.shape.has_context)
    ):
        config = context.space.nearest(wanted, rng)
        if context.is_new(config):
            configs.setdefault(context.blueprint(config), config)
    return [Candidate(config, blueprint, known=True) for blueprint, config in configs.items()]


def neighbour(context: Context, config: Config, rng: random.Random) -> Config:
    """Return the config with a few values changed: a number to one beside it, a word to any other."""
    changed = dict(config)
    free = [
        parameter for parameter in context.space.parameters if parameter.name in config and len(parameter.values) > 1
    ]
    for parameter in rng.sample(free, min(len(free), rng.randint(1, 3))):
        index = parameter.values.index(config[parameter.name])
        beside = (
            parameter.values
            if isinstance(parameter.values[0], str)
            else parameter.values[max(0, index - 1) : index + 2]
        )
        changed[parameter.name] = rng.choice([value for value in beside if value != parameter.values[index]])
    return context.space.complete(changed, rng)
