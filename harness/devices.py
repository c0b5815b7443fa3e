"""The machine: its cores, memory and GPUs, and where each trainer sits."""

import math
import os
import platform
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from nas1d.bench.results.journal import CPU
from nas1d.harness import cgroups, image
from nas1d.harness.errors import HaltError
from nas1d.harness.gpus import Gpu, visible_gpus
from nas1d.strategies.errors import InputError

USUAL_MEMORY_CAP = 4 * 2**30


@dataclass(frozen=True)
class Seat:
    """A trainer's place."""

    device: str  # a GPU's UUID, or CPU
    threads: int

    @property
    def environment(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": "-1" if self.device == CPU else self.device}


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    memory_bytes: int
    gpus: tuple[Gpu, ...]
    has_bfloat16: bool

    def __str__(self) -> str:
        return "; ".join([f"{self.cores} cores of {self.processor}", *(gpu.name for gpu in self.gpus)])

    @property
    def environment(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in self.gpus) or "-1"}

    @property
    def best_precision(self) -> str:
        """bfloat16 is known to pay only in TensorFlow's kernels for CPUs that have it."""
        return "bfloat16" if self.has_bfloat16 and not self.gpus and backend_name() == "tensorflow" else "float32"

    def shares(self, gpus_per_run: int | None) -> list["Machine"]:
        """For runs that go side by side. They divide the cores and the memory evenly."""
        each = gpus_per_run or 0
        if each > len(self.gpus):
            raise InputError(f"--gpus-per-run asks for {each}, but {len(self.gpus)} GPUs are visible")
        count = len(self.gpus) // each if each else 1
        equal = replace(self, cores=max(1, self.cores // count), memory_bytes=self.memory_bytes // count)
        return [replace(equal, gpus=self.gpus[at * each : (at + 1) * each]) for at in range(count)] if each else [self]

    def seats(self, trainers: int | None, trials: int | None = None) -> tuple[Seat, ...]:
        """With fewer trials than cores, each trainer gets several."""
        devices = [gpu.uuid for gpu in self.gpus] or [CPU]
        count = trainers or len(self.gpus) or min(self.cores, trials or self.cores)
        return tuple(Seat(devices[index % len(devices)], max(1, self.cores // count)) for index in range(count))

    def memory_cap(self, trainers: int | None) -> int:
        """A cap that fits every seat, with half left for the data and the libraries."""
        sizes = {gpu.uuid: gpu.memory_bytes for gpu in self.gpus} | {CPU: self.memory_bytes}
        sharing = Counter(seat.device for seat in self.seats(trainers))
        return min(USUAL_MEMORY_CAP, *(sizes[device] // (2 * count) for device, count in sharing.items()))


def backend_name() -> str:
    return os.environ.get("KERAS_BACKEND") or "tensorflow"


def find_machine(gpu_numbers: tuple[int, ...] | None) -> Machine:
    """`gpu_numbers` count the visible cards from 0; None takes them all."""
    gpus = [] if gpu_numbers == () else visible_gpus(gpu_numbers)
    if not gpus and gpu_numbers != () and image.GPUS_REQUESTED in os.environ:
        raise HaltError(image.NO_RUNTIME)
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.+)", about, re.MULTILINE)
    return Machine(
        model[1] if model else platform.machine(),
        math.ceil(min([len(os.sched_getaffinity(0)), *cgroups.cpu_limits()])),
        min([psutil.virtual_memory().total, *cgroups.memory_limits()]),
        tuple(gpus),
        "avx512_bf16" in about,
    )


def oom_kills() -> int:
    """How many processes the kernel has killed for memory."""
    count = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    return int(count[1]) if count else 0
