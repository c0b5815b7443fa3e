"""Imports Keras quickly, for the processes that are our own."""

import gc
import importlib
import os
import sys
from typing import Any

from nas1d.bench.training.backends.gpu_environment import GPU_ENVIRONMENT


def import_keras() -> None:
    """Import Keras without the libraries that it loads only because they are installed, which take a second."""
    if "keras" in sys.modules:
        return
    for name, value in GPU_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    backend = os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    unused = {"jax", "matplotlib", "pandas", "sklearn"} - {backend, *sys.modules}
    modules: dict[str, Any] = sys.modules
    # An entry of None makes an import fail as if the library were not installed.
    modules.update(dict.fromkeys(unused))
    # Nearly every object that an import makes is kept, so collections would walk them for nothing.
    gc.disable()
    try:
        importlib.import_module("keras")
    finally:
        gc.freeze()
        gc.enable()
        for name in unused:
            del modules[name]
