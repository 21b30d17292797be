"""Exact and approximate formulas."""
