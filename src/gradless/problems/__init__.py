"""Test functions and ready models, one a module."""
