"""Figures of times to an event."""
