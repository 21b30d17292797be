"""Runs kernels on the processor or a GPU."""
