"""The search spaces, by name."""

from nas1d.strategies.spaces.paper import PAPER

SPACES = {"paper": PAPER}
