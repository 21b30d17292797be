"""Test functions and ready models, one a module: `from gradless.problems import cart_pole`."""
