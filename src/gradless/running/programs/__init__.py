"""Outside programs as objectives."""
