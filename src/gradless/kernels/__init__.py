"""Traces NumPy models once, and generates the CPU and CUDA kernels that roll them out."""
