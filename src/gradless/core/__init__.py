"""What every method shares: the space, the search protocol, the Gaussian and results."""
