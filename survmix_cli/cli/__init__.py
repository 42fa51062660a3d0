"""Flags in, one analysis run, its results handed to output."""
