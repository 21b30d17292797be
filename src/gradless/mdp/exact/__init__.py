"""Solvers with error bounds, and what one policy earns."""
