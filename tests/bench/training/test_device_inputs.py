"""On a CPU both backends read the shared rows where they are, and scale a batch exactly as NumPy does."""

import json
import os
import subprocess
import sys

import pytest

_SCRIPT = """
import json
import numpy as np
import psutil
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.training.backends.active import backend
from nas1d.bench.training.backends.device_inputs import DeviceInputs, signals_on_device

def private_bytes():
    usage = psutil.Process().memory_info()
    return usage.rss - usage.shared

x = np.random.default_rng(0).standard_normal((4000, 2000, 3), np.float32) * np.float32([7, 0.3, 50]) + 11
x[1, 5, 1], x[2, 6, 1] = 3e38, -1e6
rows, report = np.arange(8), {"exact": []}
for inputs in (Inputs(x[:50]), Inputs(x).take(np.arange(len(x)))):  # the first only starts the libraries
    scaling = inputs.fit_scaling(np.arange(50))
    before = private_bytes()
    arguments = (DeviceInputs.of(inputs, signals_on_device(inputs), scaling), backend.to_device(rows))
    for xla in (False, True):
        program = backend.trace(DeviceInputs.batch, "batch", arguments, xla)()
        report["exact"].append(np.array_equal(backend.to_host(program(*arguments))[:, 0], scaling.apply(x[rows])))
    report["copies"] = (private_bytes() - before) / x.nbytes
print(json.dumps(report))
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend_name", ["tensorflow", "jax"])
def test_a_batch_is_scaled_exactly_and_the_rows_are_not_copied(backend_name):
    environment = os.environ | {"KERAS_BACKEND": backend_name, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", _SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["exact"] == [True] * 4
    assert report["copies"] < 0.5
