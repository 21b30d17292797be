"""Sampling-based control in real time, and the search for feedback policies."""
