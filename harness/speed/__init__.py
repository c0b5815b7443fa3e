"""The `speed` command: the same training here and in stock Keras, side by side."""
