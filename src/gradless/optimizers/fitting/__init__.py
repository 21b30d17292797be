"""Least squares: a search that models each residual, and the error bars of its answer."""
