"""A logged run as one HTML page, for a reader who did not set the run up."""
