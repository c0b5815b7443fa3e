"""The few operations that Keras leaves to its backend."""

import keras

if keras.backend.backend() == "jax":
    from nas1d.bench.training import jax_backend as backend
else:
    from nas1d.bench.training import tensorflow_backend as backend  # type: ignore[no-redef]

__all__ = ["backend"]
