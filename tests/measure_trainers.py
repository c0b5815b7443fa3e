"""What more trainers gain on a GPU: `python tests/measure_trainers.py DATA NETWORKS EPOCHS TRAINERS...`.

NETWORKS is a count of networks from the `paper` space, as `speed` draws them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from nas1d.harness.gpus import visible_gpus
from nas1d.harness.speed.workload import Workload, draw_networks, load_speed_data
from support import COMMAND, table


def measure(workload, trainers):
    out = workload.folder / str(trainers)
    flags = ["--preset", "paper", "--repeats", 1, "--trials", workload.networks, "--trainers", trainers]
    flags += ["--epochs", workload.epochs, "--patience", workload.epochs, "--config", workload.write_config()]
    command = [COMMAND, "run", workload.folder / "data.npz", "--out", out, *flags]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trials, epochs, card = (
        table(out, "trials"),
        table(out, "epochs"),
        table(out, "telemetry").filter(pl.col("device") != "cpu"),
    )
    return {
        "trainers": trainers,
        "completed": len(trials.filter(status="completed")),
        "search_s": trials["elapsed_s"].max(),
        "run_s": table(out, "runs")["wall_s"][0],
        "first_epoch_s": epochs.filter(epoch=1)["seconds"].mean(),
        "later_epoch_s": epochs.filter(pl.col("epoch") > 1)["seconds"].mean(),
        "busy_%": card["utilization"].mean(),
        "watts": card["power_w"].mean(),
        "card_GB": card["memory_bytes"].max() / 1e9,
        "host_GB": table(out, "telemetry").filter(device="cpu")["memory_bytes"].max() / 1e9,
        "val_score": trials["val_score"].mean(),
    }


def main(source, networks, epochs, *counts):
    assert visible_gpus(), "there is no GPU"
    dataset = load_speed_data(source)
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload.write(Path(folder), dataset, draw_networks(dataset, int(networks), seed=2), int(epochs))
        for trainers in map(int, counts):
            figures = measure(workload, trainers).items()
            print(", ".join(f"{name} {value:.4g}" for name, value in figures if value is not None), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
