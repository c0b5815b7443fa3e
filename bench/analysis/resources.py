"""What runs used of the machine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nas1d.bench.results.journal import CPU

_POINTS = 120
_JOULES_IN_KWH = 3.6e6


@dataclass(frozen=True)
class Usage:
    """One run's telemetry, made small."""

    curves: pl.DataFrame  # device, elapsed_s, utilization, memory_bytes and power_w, averaged over even stretches
    energy_kwh: float | None  # of its GPUs; None unless each of them told its power

    @classmethod
    def of(cls, telemetry: pl.DataFrame) -> "Usage":
        samples, time = telemetry.sort("elapsed_s"), pl.col("elapsed_s")
        curves = (
            samples.group_by("device", stretch=(_POINTS * time / time.max()).ceil())
            .agg(pl.col("elapsed_s", "utilization", "memory_bytes", "power_w").mean())
            .drop("stretch")
            .sort("device", "elapsed_s")
        )
        cards = samples.filter(pl.col("device") != CPU)
        # Each reading stands for the time since the one before.
        joules = (
            cards.drop_nulls("power_w")
            .group_by("device")
            .agg(j=(pl.col("power_w") * time.diff().fill_null(time)).sum())
        )
        known = len(joules) and len(joules) == cards["device"].n_unique()
        return cls(curves, float(joules["j"].sum()) / _JOULES_IN_KWH if known else None)


def mean_curve(runs: Sequence[Usage], device: str, column: str) -> pl.DataFrame:
    """A `column` of telemetry against elapsed_s: the mean of the runs that were going at each time."""
    owns = [run.curves.filter(device=device).select("elapsed_s", column).drop_nulls().to_numpy() for run in runs]
    owns = [own for own in owns if len(own)]
    grid = np.linspace(0, max((own[-1, 0] for own in owns), default=0), _POINTS * bool(owns))
    values = np.nanmean([np.interp(grid, own[:, 0], own[:, 1], right=np.nan) for own in owns], axis=0) if owns else grid
    return pl.DataFrame({"elapsed_s": grid, column: values})
