"""Our own strategy: known good networks first, more epochs only for what earns them, and a plan for the time."""

from nas1d.strategies.frugal.strategy import Frugal

__all__ = ["Frugal"]
