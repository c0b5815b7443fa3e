"""A real card, on the backend that KERAS_BACKEND names. These need it to themselves, so run them without `-n`."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import polars as pl
import psutil
import pynvml
import pytest

from nas1d.harness.gpus import visible_gpus
from support import TINY, busy_trainer, descendants, events, finish, is_gone, run, start, table, wait_for, waves

GIB = 2**30
ON_THE_CARD = [*TINY, "--gpus", 0]
ENDLESS = [*ON_THE_CARD, "--epochs", 100_000, "--patience", 100_000]

pytestmark = pytest.mark.skipif("not config.getoption('--gpu')", reason="give --gpu to test on the first card")


@pytest.fixture
def card():
    return visible_gpus([0])[0]


def holders(card):
    return pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByUUID(card.uuid))


def used(card):
    return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(card.uuid)).used


@contextmanager
def filled(card, free_bytes):
    """Another program takes the rest of the card's memory."""
    command = [sys.executable, __file__, str(free_bytes)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid}, **pipes) as holder:
        assert holder.stdout.readline()
        yield


def fill(free_bytes):
    cuda, context, free = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == cuda.cuMemGetInfo_v2(ctypes.byref(free), None) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(free.value - free_bytes)) == 0
    print("filled", flush=True)
    sys.stdin.read()


def test_doctor_trains_on_the_card(card, tmp_path):
    assert f"{card.uuid}: a training step works" in finish(start("doctor", "--out", tmp_path))[0]


def test_a_study_is_pinned_and_measured_and_its_model_answers_alike_anywhere(card, data, out, tmp_path):
    before = used(card)
    run(data, "--out", out, *ON_THE_CARD, "--epochs", 30, "--trainers", 2)
    assert table(out, "trials").select("status", "device").rows() == [("completed", card.uuid)] * 4
    assert table(out, "runs")["test_score"][0] > 0.8
    samples = table(out, "telemetry").filter(device=card.uuid)
    assert samples["utilization"].max() > 0
    # No trainer takes more than it needs.
    assert 0 < samples["memory_bytes"].max() - before < 4 * GIB
    model, answers, kept = out / "models/waves.random.0", tmp_path / "answers.parquet", table(out, "predictions")
    for device in ("-1", card.uuid):
        process, before = (
            start("predict", model, data, "--out", answers, env={"CUDA_VISIBLE_DEVICES": device}),
            used(card),
        )
        while process.poll() is None:
            assert used(card) - before < 4 * GIB
            time.sleep(0.05)
        finish(process)
        found = pl.read_parquet(answers).select("^probability_.*$")[kept["row"]]
        np.testing.assert_allclose(found.to_numpy(), kept["probabilities"].to_list(), atol=2e-5)


@pytest.mark.parametrize(("gpus", "holding"), [("0", 2), ("none", 0)])
def test_only_trainers_hold_the_card_and_they_let_go_with_the_coordinator(card, data, out, gpus, holding):
    before = len(holders(card))
    process = start("run", data, "--out", out, *ENDLESS, "--trainers", 2, "--gpus", gpus)
    try:
        busy_trainer(process, but=[busy_trainer(process)])
        held, family = len(holders(card)) - before, psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
    finish(process, -signal.SIGKILL)
    assert held == holding
    wait_for(lambda: all(map(is_gone, family)) and len(holders(card)) == before)


def test_a_killed_trainer_costs_its_trial_only(data, out):
    process = start("run", data, "--out", out, *ON_THE_CARD, "--epochs", 40, "--patience", 40, "--trials", 3)
    # A trainer that dies while it still proves its card costs no trial.
    wait_for(lambda: len(events(out, "asked")) > 1)
    time.sleep(0.2)
    descendants(process, 4)[0].kill()
    finish(process)
    assert table(out, "trials").sort("trial")["status"].to_list() == ["completed", "crashed", "completed"]


def test_a_network_that_overfills_the_card_is_recorded_and_the_search_goes_on(card, out, tmp_path):
    np.savez(data := tmp_path / "long.npz", **waves(length=4096))
    (config := tmp_path / "c.toml").write_text(
        'max_parameters = 1_000_000_000\nmax_macs = 1_000_000_000_000\nmax_memory = "900GB"\n[choices]\n'
        "conv_layers = 1\ndense_layers = 0\nstride = 1\nbatch_size = 200\nfilters = [8, 2048]"
    )
    with filled(card, 5 * GIB):
        run(data, "--out", out, *ON_THE_CARD, "--trainers", 2, "--config", config)
    statuses = table(out, "trials").select(pl.col("config").str.contains(": 2048"), "status")
    assert set(statuses.rows()) == {(True, "out_of_memory"), (False, "completed")}


def test_a_card_that_another_program_has_filled_stops_the_study_and_it_resumes(card, data, out):
    with filled(card, GIB // 16):
        assert card.uuid in run(data, "--out", out, *ON_THE_CARD, "--trials", 1, status=1)[1].partition("Stopped:")[2]
    assert table(out, "trials").is_empty()
    run(data, "--out", out, *ON_THE_CARD, "--trials", 1)


if __name__ == "__main__":
    fill(int(sys.argv[1]))
