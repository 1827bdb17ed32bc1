"""Training: the loop, schedule, backends, callbacks, checkpoints, model file and ranks."""
