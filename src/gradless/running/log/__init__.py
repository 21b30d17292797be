"""The run log: one SQLite file that holds every trial and event."""
