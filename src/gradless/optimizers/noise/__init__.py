"""Finding noise, searching under it, and estimating the answer."""
