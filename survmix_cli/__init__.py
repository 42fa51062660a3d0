"""Survival and mixed models for designed experiments."""

__version__ = "0.1.0"
