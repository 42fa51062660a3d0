"""Distributions of times to an event."""
