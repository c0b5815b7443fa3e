"""The NVIDIA cards that this process may use."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pynvml

from nas1d.harness.errors import HaltError

_BUS = Path("/sys/bus/pci/devices")
_DEVICE_FILES = Path("/dev")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


@dataclass(frozen=True)
class Gpu:
    uuid: str  # NVML and CUDA number cards differently, so numbers are never passed on
    name: str
    memory_bytes: int


def has_card_on_bus() -> bool:
    """With or without a driver. A container sees its host's cards here, even those that it was not given."""
    return any(
        (card / "vendor").read_text().strip() == _NVIDIA and (card / "class").read_text().startswith(_DISPLAY_CLASS)
        for card in _BUS.glob("*")
    )


def visible_gpus() -> list[Gpu]:
    """Those that an outer CUDA_VISIBLE_DEVICES leaves, in its order."""
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        return _driven_gpus()
    entries = []
    for entry in map(str.strip, outer.split(",")):
        if not re.match(r"\d+$|GPU-|MIG-", entry):
            break  # as CUDA does at -1
        entries.append(entry)
    if not entries or not (gpus := _driven_gpus()):
        return []
    visible = []
    for entry in entries:
        matches = [gpu for index, gpu in enumerate(gpus) if entry == str(index) or gpu.uuid.startswith(entry)]
        if len(matches) != 1:
            raise HaltError(
                f"CUDA_VISIBLE_DEVICES names {entry}, which is not one whole card of this machine's {len(gpus)}; "
                "mend it, or use --gpus none"
            )
        visible += matches
    return list(dict.fromkeys(visible))


def _driven_gpus() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [
            Gpu(
                pynvml.nvmlDeviceGetUUID(handle),
                pynvml.nvmlDeviceGetName(handle),
                pynvml.nvmlDeviceGetMemoryInfo(handle).total,
            )
            for handle in handles
        ]
    except pynvml.NVMLError as error:
        no_library = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND and not any(_DEVICE_FILES.glob("nvidia[0-9]*"))
        if no_library or (error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED and not has_card_on_bus()):
            return []
        raise HaltError(f"the NVIDIA driver does not answer ({error}); mend it, or use --gpus none") from error
