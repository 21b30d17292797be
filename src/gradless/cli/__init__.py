"""The `gradless` command."""
