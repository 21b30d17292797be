"""Calling the user's function: the driver, the evaluator and the workers."""
