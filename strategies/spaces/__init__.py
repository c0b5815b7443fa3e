"""The search spaces, by name. Each has a wider form for long rows."""

from nas1d.strategies.spaces.blueprint import Blueprint, Shape
from nas1d.strategies.spaces.long_rows import modern_portfolio, paper_portfolio
from nas1d.strategies.spaces.modern import DEEPER_MODERN, MODERN
from nas1d.strategies.spaces.paper import PAPER
from nas1d.strategies.spaces.space import Config
from nas1d.strategies.spaces.windows import with_windows

SPACES = {"paper": PAPER, "modern": MODERN}
WINDOWED_SPACES = {
    "paper": with_windows(PAPER, paper_portfolio),
    "modern": with_windows(DEEPER_MODERN, modern_portfolio),
}


def blueprint_in(space: str, config: Config, shape: Shape) -> Blueprint:
    """Return the network that a configuration describes, in either form of the named space."""
    return WINDOWED_SPACES[space].blueprint(config, shape)
