"""Searches made of searches: restarts and the default method."""
