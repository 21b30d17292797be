"""Search methods, one a file, and searches made of searches."""
