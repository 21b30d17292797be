"""Quadratic models of the cost, and the searches that use them."""
