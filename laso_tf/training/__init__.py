"""Losses, the training step, distribution, checkpoints and callbacks."""
