"""With this folder on PYTHONPATH, every process sees the simulated cards, and trains for them on the CPU."""

import os
import sys

import pynvml
from cards import CARDS, FUNCTIONS, is_lost

vars(pynvml).update(FUNCTIONS)

if "nas1d.harness.launcher" in sys.orig_argv:
    from nas1d.bench.training.backend import backend

    def start(threads, really=backend.start):
        really(threads)
        usable = {card for card in CARDS if not is_lost(card)} - {os.environ.get("UNUSABLE_CARD")}
        return len(usable.intersection(os.environ["CUDA_VISIBLE_DEVICES"].split(",")))

    backend.start = start
