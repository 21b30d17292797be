"""Runs the user's NumPy functions once, and records what they compute."""
