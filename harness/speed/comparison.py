"""Runs the sides in turn, round after round, and reports their ratios."""

import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from nas1d.harness.devices import find_machine
from nas1d.harness.speed.sides import Timing, product_rate, time_side
from nas1d.harness.speed.workload import Workload, draw_networks, load_speed_data
from nas1d.strategies.errors import InputError
from nas1d.strategies.seeds import derive_seed
from nas1d.strategies.spaces.paper import WINNER
from nas1d.tui.text import counted, say, table, titled


def compare_speed(
    source: str, sides: Sequence[str], seed: int, networks: int, winner_only: bool, epochs: int, rounds: int
) -> str:
    machine = find_machine(())
    sides = sides or [
        "kerastuner-float32",
        "expert-float32",
        *dict.fromkeys(["ours-float32", f"ours-{machine.best_precision}"]),
    ]
    if any(side.startswith("kerastuner") for side in sides) and not find_spec("tensorboard"):
        raise InputError(
            "KerasTuner's Tuner needs tensorboard; leave that side out of --sides, or install it "
            "(in a clone, requirements/install dev)"
        )
    dataset = load_speed_data(source)
    configs = [WINNER] * networks if winner_only else draw_networks(dataset, networks, seed)
    timings: dict[str, list[Timing]] = {side: [] for side in sides}
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload.write(Path(folder), dataset, configs, epochs)
        for number in range(rounds):
            # Reversing the order cancels a machine's steady drift.
            for side in sides[:: -1 if number % 2 else 1]:
                timings[side].append(time_side(side, workload, machine.cores, derive_seed(seed, side, number)))
                say(f"round {number + 1} of {rounds}: {side} took {timings[side][-1].seconds:.1f} s")
    rates = {precision: product_rate(precision, machine.cores) for precision in {side.split("-")[1] for side in sides}}
    title = (
        f"{titled(dataset.name, dataset.synthetic)}: {counted(networks, 'network')} "
        f"({'the winner' if winner_only else f'seed {seed}'}), {epochs} epochs, {counted(rounds, 'round')} on {machine}"
    )
    limits = "; ".join(f"{precision} {rate / 1e9:,.0f} GFLOP/s" for precision, rate in sorted(rates.items()))
    tables = [_side_table(timings, workload, rates), _ratio_table(timings)]
    return "\n\n".join(
        [title, *tables, f"Figures are medians (least to most). The limit, in matrix products: {limits}."]
    )


def spread(values: Sequence[float], digits: int) -> str:
    return f"{np.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def _accuracy(timings: Sequence[Timing]) -> str:
    """The mean over networks and rounds, with the standard error that seeds alone cause."""
    scores = np.array([timing.accuracies for timing in timings])
    if len(scores) == 1:
        return f"{scores.mean():.3f}"
    return f"{scores.mean():.3f} +- {np.sqrt(scores.var(axis=0, ddof=1).mean() / scores.size):.3f}"


def _side_table(timings: Mapping[str, Sequence[Timing]], workload: Workload, rates: Mapping[str, float]) -> str:
    rows = [["side", "seconds", "peak GB", "share of limit", "validation accuracy"]]
    for side, own in timings.items():
        seconds = [timing.seconds for timing in own]
        share = workload.operations / np.median(seconds) / rates[side.split("-")[1]]
        peak = max(timing.peak_bytes for timing in own) / 1e9
        rows.append([side, spread(seconds, 1), f"{peak:.1f}", f"{share:.0%}", _accuracy(own)])
    return table(rows)


def _ratio_table(timings: Mapping[str, Sequence[Timing]]) -> str:
    rows = [["", "against", "times as fast", "after each first epoch"]]
    for ours in (side for side in timings if side.startswith("ours")):
        for other in (side for side in timings if not side.startswith("ours")):
            pairs = list(zip(timings[other], timings[ours], strict=True))
            whole = [theirs.seconds / own.seconds for theirs, own in pairs]
            steady = [theirs.steady_seconds / own.steady_seconds for theirs, own in pairs]
            rows.append([ours, other, spread(whole, 2), spread(steady, 2)])
    return table(rows, labels=2)
