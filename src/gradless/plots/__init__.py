"""Plots of results, and the report. Matplotlib loads only when something is drawn."""
