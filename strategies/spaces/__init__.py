"""The search spaces, by name."""

from nas1d.strategies.spaces.modern import MODERN
from nas1d.strategies.spaces.paper import PAPER

SPACES = {"paper": PAPER, "modern": MODERN}
