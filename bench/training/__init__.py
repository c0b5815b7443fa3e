"""Networks, the training loop and saved models."""
