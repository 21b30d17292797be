"""Random streams and ways to draw from them."""
