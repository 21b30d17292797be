"""Choosing among designs under noise: allocation rules and ordinal formulas."""
