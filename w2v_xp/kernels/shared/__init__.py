"""The kernel source that is compiled for both the CPU and the GPU."""
