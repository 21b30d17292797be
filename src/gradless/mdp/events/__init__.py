"""Event-based optimization."""
