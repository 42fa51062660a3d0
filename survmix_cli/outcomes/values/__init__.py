"""Counts, proportions and measurements."""
