"""The machine: its cores, memory and GPUs, and where each trainer sits."""

import math
import os
import platform
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

from nas1d.bench.results.journal import CPU
from nas1d.harness.errors import HaltError
from nas1d.strategies.errors import InputError

_CGROUP = Path("/sys/fs/cgroup")
USUAL_MEMORY_CAP = 4 * 2**30


@dataclass(frozen=True)
class Gpu:
    uuid: str  # NVML and CUDA number cards differently, so numbers are never passed on
    name: str
    memory_bytes: int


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
    gpus = [] if gpu_numbers == () else _visible_gpus()
    if gpu_numbers:
        if max(gpu_numbers) >= len(gpus):
            raise InputError(f"--gpus asks for GPU {max(gpu_numbers)}, but {len(gpus)} are visible (they count from 0)")
        gpus = [gpus[number] for number in gpu_numbers]
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.+)", about, re.MULTILINE)
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total
    if quota := _cgroup_limit("cpu.max"):
        cores = min(cores, math.ceil(quota[0] / quota[1]))
    return Machine(
        model[1] if model else platform.machine(),
        cores,
        min([memory, *_cgroup_limit("memory.max")]),
        tuple(gpus),
        "avx512_bf16" in about,
    )


def oom_kills() -> int:
    """How many processes the kernel has killed for memory."""
    count = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    return int(count[1]) if count else 0


def _cgroup_limit(name: str) -> list[int]:
    """A container's limit, or nothing."""
    words = (_CGROUP / name).read_text().split() if (_CGROUP / name).exists() else []
    return [] if "max" in words else list(map(int, words))


def _visible_gpus() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        gpus = [
            Gpu(
                pynvml.nvmlDeviceGetUUID(handle),
                pynvml.nvmlDeviceGetName(handle),
                pynvml.nvmlDeviceGetMemoryInfo(handle).total,
            )
            for handle in handles
        ]
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            return []
        raise HaltError(f"the NVIDIA driver does not answer ({error}); mend it, or use --gpus none") from error
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        return gpus
    visible = []
    for entry in map(str.strip, outer.split(",")):
        matches = [
            gpu for index, gpu in enumerate(gpus) if entry == str(index) or (entry and gpu.uuid.startswith(entry))
        ]
        if len(matches) != 1:
            break  # as CUDA does
        visible += matches
    return visible
