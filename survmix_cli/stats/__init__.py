"""Tests, intervals and descriptive estimates, on arrays."""
