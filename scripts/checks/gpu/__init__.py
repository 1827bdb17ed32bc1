"""The parts of scripts/gpu_check.py, and the GPU checks that need no GPU."""
