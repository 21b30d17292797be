"""From a recorded graph to machine code."""
