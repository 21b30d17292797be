"""Nested partitions, and the regions that it splits."""
