"""Methods that move a Gaussian."""
