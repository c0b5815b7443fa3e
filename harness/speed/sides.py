"""Times one side of the benchmark on a workload, from the start of its processes to their end."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.tables import Table
from nas1d.harness import COMMAND, PYTHON
from nas1d.harness.errors import HaltError
from nas1d.harness.forks import die_with_parent
from nas1d.harness.speed.workload import Workload
from nas1d.harness.telemetry import family_usage

_STOCK = [*PYTHON, "nas1d.harness.speed.stock"]
_SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Timing:
    seconds: float
    steady_seconds: float  # the epochs after each network's first, divided among the side's processes
    peak_bytes: int
    accuracies: list[float]  # each network's best on the validation rows


def time_side(side: str, workload: Workload, cores: int, seed: int) -> Timing:
    name, precision = side.split("-")
    processes = 1 if name == "kerastuner" else cores
    with tempfile.TemporaryDirectory(dir=workload.folder) as scratch:
        if name == "ours":
            seconds, peak, networks = _ours(workload, Path(scratch), precision, seed)
        else:
            command = [*_STOCK, name, precision, str(workload.folder), scratch, str(workload.epochs), str(seed)]
            seconds, peak, networks = run_at_once([command] * processes)
    if sorted(index for index, _, _ in networks) != list(range(workload.networks)):
        raise HaltError(f"{side} did not train every network once")
    _, accuracies, steady = zip(*sorted(networks), strict=True)
    return Timing(seconds, sum(steady) / min(processes, workload.networks), peak, list(accuracies))


def product_rate(precision: str, cores: int) -> float:
    """Operations a second, with every core multiplying matrices."""
    return float(sum(rate for (rate,) in run_at_once([[*_STOCK, "products", precision]] * cores)[2]))


def _ours(workload: Workload, scratch: Path, precision: str, seed: int) -> tuple[float, int, list[Any]]:
    """The whole `run` command, which also logs, checkpoints, and saves and scores a final model."""
    flags = {"config": workload.write_config(), "out": scratch / "out", "preset": "paper", "repeats": 1, "gpus": "none"}
    flags |= {"trials": workload.networks, "epochs": workload.epochs, "patience": workload.epochs}
    flags |= {"precision": precision, "seed": seed}
    command = [*COMMAND, "run", str(workload.folder / "data.npz")]
    seconds, peak, _ = run_at_once([command + [f"--{flag}={value}" for flag, value in flags.items()]])
    trials, epochs = (Table(ResultsFolder(scratch / "out"), table).read() for table in ("trials", "epochs"))
    # A trial that failed early would make this side look faster.
    whole = trials.filter(status="completed", epochs=workload.epochs)
    steady = epochs.group_by("trial").agg(pl.col("seconds").filter(pl.col("epoch") > 1).sum())
    return seconds, peak, whole.join(steady, on="trial").select("trial", "val_score", "seconds").rows()


def run_at_once(commands: list[list[str]]) -> tuple[float, int, list[Any]]:
    """Run commands at once on the CPU. Returns the seconds, the peak memory and the JSON lists that they print."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "KERAS_BACKEND": "tensorflow"}
    with tempfile.TemporaryFile("a+") as out, tempfile.TemporaryFile("a+") as errors:
        started, peak = time.monotonic(), 0
        tied = partial(die_with_parent, os.getpid())
        processes = [
            subprocess.Popen(one, stdout=out, stderr=errors, env=environment, preexec_fn=tied) for one in commands
        ]
        while running := [process for process in processes if process.poll() is None]:
            peak = max(peak, sum(family_usage(process.pid)[1] for process in running))
            with contextlib.suppress(subprocess.TimeoutExpired):
                running[0].wait(_SAMPLE_SECONDS)
        seconds = time.monotonic() - started
        out.seek(0)
        errors.seek(0)
        if any(process.returncode for process in processes):
            raise HaltError(f"a side of the benchmark failed:\n{''.join(errors.readlines()[-5:])}")
        return seconds, peak, [json.loads(line) for line in out if line.startswith("[")]
