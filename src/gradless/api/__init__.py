"""The entry points: check the arguments, build a search and run it."""
