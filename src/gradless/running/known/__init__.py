"""Earlier results, from a log, a CSV file or a table."""
