"""Tests and intervals for a fitted spec: one Inference for each way of making them."""
