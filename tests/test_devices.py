"""GPUs, through a simulated NVML."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pynvml
import pytest

from nas1d.harness.cli import main
from nas1d.harness.devices import find_machine
from nas1d.harness.errors import HaltError
from nas1d.harness.telemetry import Telemetry
from nas1d.strategies.errors import InputError
from support import TINY, table

GIB = 2**30
CARDS = {"GPU-aaaa": 11 * GIB, "GPU-bbbb": 8 * GIB}


def fail(code):
    raise pynvml.NVMLError(code)


@pytest.fixture(autouse=True)
def two_unequal_cards(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    functions = {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": list(CARDS).__getitem__,
        "DeviceGetHandleByUUID": str,
        "DeviceGetUUID": str,
        "DeviceGetName": lambda card: "Simulated",
        "DeviceGetMemoryInfo": lambda card: SimpleNamespace(total=CARDS[card], used=GIB),
        "DeviceGetUtilizationRates": lambda card: SimpleNamespace(gpu=70),
        "DeviceGetPowerUsage": lambda card: 150_000 if card == "GPU-aaaa" else fail(pynvml.NVML_ERROR_NOT_SUPPORTED),
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)


def pinned(numbers, trainers=None):
    return [seat.environment["CUDA_VISIBLE_DEVICES"] for seat in find_machine(numbers).seats(trainers)]


def test_trainers_are_pinned_by_uuid():
    assert pinned(None) == ["GPU-aaaa", "GPU-bbbb"]
    assert pinned(None, trainers=3) == ["GPU-aaaa", "GPU-bbbb", "GPU-aaaa"]
    assert pinned((1,)) == ["GPU-bbbb"]
    assert pinned(()) == ["-1"] * find_machine(()).cores
    with pytest.raises(InputError, match="GPU 2"):
        pinned((2,))


@pytest.mark.parametrize(
    ("outer", "visible"), [("1,0", ["GPU-bbbb", "GPU-aaaa"]), ("GPU-b", ["GPU-bbbb"]), ("", []), ("-1,0", [])]
)
def test_an_outer_choice_of_cards_is_respected(monkeypatch, outer, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", outer)
    assert [gpu.uuid for gpu in find_machine(None).gpus] == visible


def test_the_memory_cap_fits_the_smaller_card_when_shared():
    assert find_machine(None).memory_cap(trainers=4) == 2 * GIB


def test_a_lone_trial_gets_every_core():
    machine = find_machine(())
    assert [seat.threads for seat in machine.seats(None, trials=1)] == [machine.cores]


def test_gpus_train_in_float32():
    assert find_machine(None).best_precision == "float32"


def test_the_step_that_proves_a_card_runs():
    code = """
from nas1d.harness import trainer
trainer.backend.start = lambda threads: 1
trainer.take_seat(trainer.Seat("GPU-aaaa", 1))
trainer.Learner.train = None
trainer.take_seat(trainer.Seat("GPU-bbbb", 1))
"""
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "cannot train on GPU-bbbb" in errors


def test_a_metric_that_a_card_lacks_is_null():
    rows = Telemetry(find_machine(None), os.getpid(), 0.0).sample(1.0)
    assert [row["device"] for row in rows] == ["cpu", *CARDS]
    assert [(row["utilization"], row["memory_bytes"], row["power_w"]) for row in rows[1:]] == [
        (70, GIB, 150),
        (70, GIB, None),
    ]


def test_no_driver_means_the_cpu_but_a_broken_one_is_an_error(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: fail(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert find_machine(None).gpus == ()
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: fail(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH))
    with pytest.raises(HaltError, match="--gpus none"):
        find_machine(None)


def test_an_unusable_card_stops_the_study_instead_of_training_on_the_cpu(data, out, capsys):
    assert main(["run", str(data), "--out", str(out), *TINY, "--gpus", "all"]) == 1
    assert "cannot train on GPU-" in capsys.readouterr().err
    assert table(out, "trials").is_empty() and table(out, "runs").is_empty()
    assert main(["run", str(data), "--out", str(out), *TINY]) == 0
